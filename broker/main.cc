#include <spdlog/spdlog.h>

#include "broker/access/built_in_authorizer.h"
#include "broker/access/failure_isolator.h"
#include "broker/access/remote_authorizer.h"
#include "broker/access/timed_authorizer.h"
#include "broker/api/access_service.h"
#include "broker/api/bus_metrics.h"
#include "broker/api/bus_service.h"
#include "broker/api/grpc_server.h"
#include "broker/api/health_service.h"
#include "broker/api/http_api.h"
#include "broker/api/inbox_service.h"
#include "broker/api/link_service.h"
#include "broker/cluster/cluster.h"
#include "broker/config.h"
#include "common/admin_server.h"
#include "common/process.h"

namespace belfry {
namespace {

std::unique_ptr<Authorizer> NewAuthorizer(const BrokerConfig& config,
                                          const DatabaseSource& database, Loop& loop) {
  if (!config.authorizer_url.empty()) {
    return std::make_unique<FailureIsolator>(
        NewRemoteAuthorizer(config.authorizer_url, config.authorizer_key, loop));
  }
  if (config.database_url.empty()) return std::make_unique<DenyAll>();
  return std::make_unique<BuiltInAuthorizer>(database, loop);
}

void HoldUntilLinksAreWritten(Loop& loop, const Bus& bus, const Busy::Token& busy) {
  if (bus.downlinks.Backlog().working_bytes == 0 && !bus.replicator.sending()) return;
  loop.After(std::chrono::milliseconds(5),
             [&loop, &bus, busy] { HoldUntilLinksAreWritten(loop, bus, busy); });
}

// Another signal cuts it short. Returns whether every call has finished.
bool Drain(Duration limit, Api& api, Loop& loop, const Bus& bus, Storage* storage) {
  spdlog::info("draining");
  const Time end = Clock::now() + limit;
  api.StartDraining();
  loop.Post([storage, busy = api.busy().Hold()] {
    if (storage == nullptr) return;
    storage->notification_outbox.Drain(busy);
    storage->event_outbox.Drain(busy);
  });
  const auto idle = [&] { return api.busy().idle(); };
  if (!AwaitUnlessStopped(limit, idle)) return false;
  if (!idle()) {
    spdlog::warn("DRAIN_SECONDS is over; ending the calls that are left");
    return false;
  }
  loop.Post([&loop, &bus, busy = api.busy().Hold()] { HoldUntilLinksAreWritten(loop, bus, busy); });
  AwaitUnlessStopped(end - Clock::now(), idle);
  return true;
}

absl::Status Run(Settings& settings) {
  const absl::StatusOr<BrokerConfig> config = BrokerConfig::From(settings);
  if (!config.ok()) return config.status();
  const Keyring api_keys("API_KEYS", config->api_keys);
  const Keyring gateway_keys("GATEWAY_KEY", config->gateway_keys);

  Metrics metrics;
  const DatabaseSource database(config->database_url, metrics);
  if (config->certificate) config->certificate->Expose(metrics, "server");

  HttpApi http;  // Before all that may hold one of its calls.
  GrpcServer server;
  Loop& loop = server.loop();
  absl::Status fatal;
  const auto stop = [&fatal](const absl::Status& why) {
    fatal = why;
    RaiseStopSignal();
  };
  std::unique_ptr<Storage> storage;
  Cluster* cluster = nullptr;
  const auto readiness = [&] {
    const absl::Status leased = storage ? storage->lease.Readiness() : absl::OkStatus();
    return leased.ok() && cluster != nullptr ? cluster->Readiness() : leased;
  };
  Api api(readiness, metrics);

  TimedAuthorizer authorizer(NewAuthorizer(*config, database, loop), metrics);
  Bus bus(config->bus, authorizer, loop, [&](Bus& unmade) -> std::unique_ptr<Replicator> {
    if (config->nats.servers.empty()) return Bus::Alone(unmade);
    auto joined = std::make_unique<Cluster>(config->nats, database, loop, unmade, metrics, stop);
    cluster = joined.get();
    return joined;
  });
  bus.proofs.Start(Now::Read().wall);
  loop.Every(Downlinks::kTick, [&bus] { bus.Tick(Now::Read()); });
  ExposeBus(bus, loop, metrics);

  if (!config->database_url.empty()) {
    storage = std::make_unique<Storage>(
        database, config->retention_days, loop, bus,
        cluster == nullptr ? std::nullopt : std::optional(cluster->Sharing()), stop);
  }

  AddPublishCalls(api, api_keys, loop, bus);
  AddWatchCall(api, api_keys, loop, bus);
  AddHubCalls(api, api_keys, bus, storage.get());
  AddInboxService(api, api_keys, bus, storage.get());
  AddInboxRelay(api, gateway_keys, bus, storage.get());
  AddHealthService(api, loop);
  AccessService access(api, api_keys, bus, storage.get(), !config->authorizer_url.empty());
  LinkService links(api, gateway_keys, loop, bus, config->retention_days, storage != nullptr);

  AdminServer admin([&api] { return api.Readiness(); }, metrics);
  absl::Status status = server.Start(config->listen, config->certificate, api);
  if (const auto& address = config->http_listen; address && status.ok()) {
    status = http.Start(*address, config->certificate.get(), api, loop);
  }
  if (status.ok()) status = admin.Start(config->admin_listen);
  const bool drained = status.ok() && AwaitStopSignal() == Stop::kDrain &&
                       Drain(config->drain_time, api, loop, bus, storage.get());
  if (status.ok()) spdlog::info("stopping");
  http.Stop();
  server.Stop();
  if (cluster != nullptr) cluster->Close(drained);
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
