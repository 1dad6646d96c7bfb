#include <spdlog/spdlog.h>

#include "broker/access/authorizers/built_in_authorizer.h"
#include "broker/access/authorizers/failure_isolator.h"
#include "broker/access/authorizers/remote_authorizer.h"
#include "broker/access/authorizers/timed_authorizer.h"
#include "broker/services/access_service.h"
#include "broker/wiring/bus_metrics.h"
#include "broker/services/bus_service.h"
#include "broker/server/grpc_server.h"
#include "broker/services/health_service.h"
#include "broker/server/http_api.h"
#include "broker/services/inbox_service.h"
#include "broker/services/link_service.h"
#include "broker/cluster/cluster.h"
#include "broker/wiring/config.h"
#include "common/net/admin_server.h"
#include "common/runtime/process.h"

namespace belfry {
namespace {

std::unique_ptr<Authorizer> NewAuthorizer(const BrokerConfig& config, ConnectionPool* pool,
                                          Loop& loop) {
  if (!config.authorizer_url.empty()) {
    return std::make_unique<FailureIsolator>(
        NewRemoteAuthorizer(config.authorizer_url, config.authorizer_key, loop));
  }
  if (pool == nullptr) return std::make_unique<DenyAll>();
  return std::make_unique<BuiltInAuthorizer>(*pool);
}

std::unique_ptr<ClusterMember> NewMember(const BrokerConfig& config, ConnectionPool& pool,
                                         Loop& loop, Bus& bus, Metrics& metrics) {
  Lease::Options lease{.holder = RandomUuid(), .duration = config.lease_duration};
  if (config.nats.servers.empty()) {
    return std::make_unique<ClusterMember>(pool, loop, bus, metrics, lease);
  }
  lease.terms = config.bus.rules.topics.DescribeNamespaces();
  return std::make_unique<Cluster>(config.nats, pool, loop, bus, metrics, lease);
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
  if (config->certificate) config->certificate->Expose(metrics, "server");

  HttpApi http;  // Before all that may hold one of its calls.
  GrpcServer server;
  Loop& loop = server.loop();
  absl::Status fatal;
  const auto stop = [&fatal](const absl::Status& why) {
    fatal = why;
    RaiseStopSignal();
  };
  // These three exist if there is a database.
  std::unique_ptr<ConnectionPool> pool;
  ClusterMember* member = nullptr;
  std::unique_ptr<Storage> storage;
  if (!config->database_url.empty()) {
    // The lease has one more.
    pool = std::make_unique<ConnectionPool>(config->database_url, config->database_connections - 1,
                                            loop, metrics);
  }
  Api api([&] { return member == nullptr ? absl::OkStatus() : member->Readiness(); }, metrics);

  TimedAuthorizer authorizer(NewAuthorizer(*config, pool.get(), loop), metrics);
  Bus bus(config->bus, authorizer, loop, [&](Bus& unmade) -> std::unique_ptr<Replicator> {
    if (!pool) return Bus::Alone(unmade);
    std::unique_ptr<ClusterMember> made = NewMember(*config, *pool, loop, unmade, metrics);
    member = made.get();
    return made;
  });
  bus.proofs.Start(Now::Read().wall);
  loop.Every(Downlinks::kTick, [&bus] { bus.Tick(Now::Read()); });
  ExposeBus(bus, loop, metrics);

  if (pool) {
    storage = std::make_unique<Storage>(*pool, config->retention_days, loop, bus);
  }

  AddPublishCalls(api, api_keys, loop, bus);
  AddWatchCall(api, api_keys, loop, bus);
  AddHubCalls(api, api_keys, bus, storage.get());
  AddInboxService(api, api_keys, loop, bus, storage.get());
  AddInboxRelay(api, gateway_keys, bus, storage.get());
  AddHealthService(api, loop);
  AccessService access(api, api_keys, bus, storage.get(), !config->authorizer_url.empty());
  LinkService links(api, gateway_keys, loop, bus, config->retention_days, storage != nullptr);
  if (pool) {
    const auto stop_delivering = [&](const absl::Status& why) {
      links.EndAll(Std(why.message()));
      bus.watchers.EndAll(why);
    };
    member->Start({std::bind_front(&Storage::Prepare, storage.get()), stop_delivering, stop});
  }

  AdminServer admin([&api] { return api.Readiness(); }, metrics);
  admin.Watch("the main loop", loop);
  if (config->http_listen) admin.Watch("the HTTP thread", http.executor());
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
  if (pool) {
    // No write is under way when the next broker takes the lease.
    pool->Stop();
    storage->sign_ins.Clear();
    member->Close(drained);
  }
  status.Update(fatal);
  return status;
}

}  // namespace
}  // namespace belfry

int main(int argc, char** argv) {
  return belfry::Main("belfry-broker", belfry::BrokerConfig::Table(), {argv, argv + argc},
                      belfry::Run);
}
