#include "broker/access/built_in_authorizer.h"
#include "broker/access/failure_isolator.h"
#include "broker/access/remote_authorizer.h"
#include "broker/api/access_service.h"
#include "broker/api/bus_service.h"
#include "broker/api/grpc_server.h"
#include "broker/api/health_service.h"
#include "broker/api/http_api.h"
#include "broker/api/inbox_service.h"
#include "broker/api/link_service.h"
#include "broker/config.h"
#include "common/admin_server.h"
#include "common/process.h"

namespace belfry {
namespace {

std::unique_ptr<Authorizer> NewAuthorizer(const BrokerConfig& config, Loop& loop) {
  if (!config.authorizer_url.empty()) {
    return std::make_unique<FailureIsolator>(
        NewRemoteAuthorizer(config.authorizer_url, config.authorizer_key, loop));
  }
  if (config.database_url.empty()) return std::make_unique<DenyAll>();
  return std::make_unique<BuiltInAuthorizer>(config.database_url, loop);
}

absl::Status Run(Settings& settings) {
  const absl::StatusOr<BrokerConfig> config = BrokerConfig::From(settings);
  if (!config.ok()) return config.status();
  const Keyring api_keys("API_KEYS", config->api_keys);
  const Keyring gateway_keys("GATEWAY_KEY", config->gateway_keys);

  HttpApi http;  // First, so that it is destroyed last.
  GrpcServer server;
  Loop& loop = server.loop();
  std::unique_ptr<Storage> storage;
  const auto readiness = [&] { return storage ? storage->lease.Readiness() : absl::OkStatus(); };
  Api api(readiness);
  const std::unique_ptr<Authorizer> authorizer = NewAuthorizer(*config, loop);
  Bus bus(config->bus, *authorizer, loop);
  bus.proofs.Start(Now::Read().wall);
  loop.Every(Downlinks::kTick, [&bus] { bus.Tick(Now::Read()); });

  absl::Status fatal;
  if (!config->database_url.empty()) {
    const auto stop = [&fatal](const absl::Status& why) {
      fatal = why;
      RaiseStopSignal();
    };
    storage =
        std::make_unique<Storage>(config->database_url, config->retention_days, loop, bus, stop);
  }

  AddPublishCalls(api, api_keys, loop, bus);
  AddWatchCall(api, api_keys, loop, bus);
  AddHubCalls(api, api_keys, loop, bus, storage.get());
  AddInboxService(api, api_keys, loop, bus, storage.get());
  AddInboxRelay(api, gateway_keys, bus, storage.get());
  AddHealthService(api, loop);
  AccessService access(api, api_keys, bus, storage.get(), !config->authorizer_url.empty());
  LinkService links(api, gateway_keys, loop, bus, config->retention_days, storage != nullptr);

  AdminServer admin(readiness);
  absl::Status status = server.Start(config->listen, api);
  if (const auto& address = config->http_listen; address && status.ok()) {
    status = http.Start(*address, api, loop);
  }
  if (status.ok()) status = admin.Start(config->admin_listen);
  if (status.ok()) AwaitStopSignal();
  http.Stop();
  server.Stop();
  if (storage) storage->Close();
  status.Update(fatal);
  return status;
}

}  // namespace
}  // namespace belfry

int main(int argc, char** argv) {
  return belfry::Main("belfry-broker", belfry::BrokerConfig::Table(), {argv, argv + argc},
                      belfry::Run);
}
