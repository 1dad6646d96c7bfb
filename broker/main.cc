#include "broker/api/bus_service.h"
#include "broker/api/grpc_server.h"
#include "broker/api/health_service.h"
#include "broker/api/http_api.h"
#include "broker/api/link_service.h"
#include "broker/config.h"
#include "common/admin_server.h"
#include "common/process.h"

namespace belfry {
namespace {

absl::Status Run(Settings& settings) {
  const absl::StatusOr<BrokerConfig> config = BrokerConfig::From(settings);
  if (!config.ok()) return config.status();
  const Keyring api_keys("API_KEYS", config->api_keys);
  const Keyring gateway_keys("GATEWAY_KEY", config->gateway_keys);

  GrpcServer server;
  Api api;
  // Calls that wait in the bus refer to its sockets, so it must outlive the bus.
  HttpApi http(api, server.loop());
  DenyAll authorizer;
  Bus bus(config->bus, authorizer);
  server.loop().Every(Downlinks::kTick, [&bus] { bus.Tick(Now::Read()); });

  AddPublishCalls(api, api_keys, server.loop(), bus);
  AddWatchCall(api, api_keys, server.loop(), bus);
  AddHubCalls(api, api_keys, server.loop(), bus);
  AddHealthService(api);
  LinkService links(api, gateway_keys, server.loop(), bus, config->retention_days);

  AdminServer admin([] { return absl::OkStatus(); });
  absl::Status status = server.Start(config->listen, api);
  if (status.ok() && config->http_listen) status = http.Start(*config->http_listen);
  if (status.ok()) status = admin.Start(config->admin_listen);
  if (status.ok()) AwaitStopSignal();
  server.Stop();
  return status;
}

}  // namespace
}  // namespace belfry

int main(int argc, char** argv) {
  return belfry::Main("belfry-broker", belfry::BrokerConfig::Table(), {argv, argv + argc},
                      belfry::Run);
}
