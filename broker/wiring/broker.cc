#include "broker/wiring/broker.h"

#include <spdlog/spdlog.h>
#include <chrono>
#include <functional>
#include <optional>

#include "broker/access/authorizers/built_in_authorizer.h"
#include "broker/access/authorizers/remote_authorizer.h"
#include "broker/auth/stored_lockouts.h"
#include "broker/cluster/transport/nats_transport.h"
#include "broker/moderation/remote_moderator.h"
#include "broker/services/bus_service.h"
#include "broker/services/health_service.h"
#include "broker/services/inbox_relay.h"
#include "broker/services/inbox_service.h"
#include "broker/wiring/bus_metrics.h"
#include "broker/wiring/new_cluster.h"
#include "common/runtime/process.h"

namespace belfry {
namespace {

std::unique_ptr<ConnectionPool> NewPool(const BrokerConfig& config, Loop& loop, Metrics& metrics) {
  if (config.database_url.empty()) return nullptr;
  // The lease has one more connection, of its own.
  return std::make_unique<ConnectionPool>(config.database_url, config.database_connections - 1,
                                          loop, metrics);
}

std::unique_ptr<Cluster> NewCluster(const BrokerConfig& config, ConnectionPool* pool, Loop& loop,
                                    Metrics& metrics) {
  if (pool == nullptr) return std::make_unique<Cluster>();
  if (config.nats.servers.empty())
    return NewLoneCluster(config.lease_duration, *pool, loop, metrics);
  return NewJoinedCluster(NewNatsTransport(config.nats, metrics), config.lease_duration, *pool,
                          loop, metrics);
}

std::unique_ptr<Authorizer> NewAuthorizer(const BrokerConfig& config, ConnectionPool* pool,
                                          Loop& loop) {
  if (!config.authorizer.url.empty()) return NewRemoteAuthorizer(config.authorizer, loop);
  if (pool == nullptr) return std::make_unique<DenyAll>();
  return std::make_unique<BuiltInAuthorizer>(*pool);
}

}  // namespace

Broker::Broker(const BrokerConfig& config)
    : config_(config),
      backend_keys_(config.keys_file.path.empty() ? "API_KEYS" : "API_KEYS or KEYS_FILE",
                    config.WithApiKeys(config.named_keys)),
      gateway_keys_("GATEWAY_KEY", config.gateway_keys),
      pool_(NewPool(config, loop_, metrics_)),
      cluster_(NewCluster(config, pool_.get(), loop_, metrics_)),
      sign_ins_(pool_
                    ? std::make_unique<StoredSignIns>(*pool_, /*alone=*/!cluster_->peers().joined())
                    : nullptr),
      table_(std::bind_front(&Leadership::Readiness, &cluster_->leadership()), guard_, metrics_),
      authorizer_(NewAuthorizer(config, pool_.get(), loop_), metrics_),
      moderator_(NewRemoteModerator(config.moderator, loop_, metrics_)),
      bus_(config.bus, {authorizer_, *cluster_, loop_, sign_ins_.get(),
                        pool_ ? NewCutOffReader(*pool_) : nullptr,
                        std::bind_front(&Loop::WhenIdle, &loop_), moderator_.get()}),
      stored_(pool_
                  ? std::make_unique<DatabaseFeatures>(*pool_, bus_, pokes_, config.retention_days)
                  : nullptr),
      files_(config, ReloadHooks(), loop_, metrics_),
      disconnector_({bus_.evictor, bus_.postdated, bus_.peers, cluster_->removal_log(), loop_,
                     stored_ ? &stored_->access.urgent_queue() : nullptr}),
      queries_({bus_.rules.topics, bus_.registry, bus_.downlinks, bus_.routing, bus_.peers,
                bus_.backend_subscriptions, bus_.evictor, bus_.exchange,
                std::bind_front(&SettingFiles::fingerprint, &files_)}),
      access_service_(table_, {bus_.rules.topics, bus_.permits, bus_.removals, disconnector_,
                               pokes_, stored_ ? &stored_->access : nullptr,
                               /*remote_authorizer=*/!config.authorizer.url.empty()}),
      link_service_(table_, {bus_.dispatcher, bus_.downlinks, cluster_->leadership(), loop_},
                    {.max_event_bytes = bus_.rules.max_event_bytes,
                     .retention_days = config.retention_days,
                     .inbox = stored_ != nullptr,
                     .joined = bus_.peers.joined()}),
      admin_(std::bind_front(&MethodTable::Readiness, &table_), metrics_) {
  AddServices();
  if (config.certificate) config.certificate->Expose(metrics_, "server");
  ExposeBus(bus_, loop_, metrics_);
}

void Broker::AddServices() {
  AddPublishMethods(table_, {bus_.rules, bus_.publisher, bus_.pipeline, loop_});
  AddWatchMethod(table_, {bus_.rules, bus_.watchers, bus_.scheduler, bus_.routing,
                          cluster_->leadership(), loop_});
  AddSocketMethods(table_, {bus_.tickets, queries_, disconnector_});
  std::optional<InboxServiceParts> inbox;
  if (stored_) {
    inbox.emplace(InboxServiceParts{bus_.rules, stored_->notifier, stored_->inboxes,
                                    stored_->retention, stored_->access, disconnector_, loop_});
  }
  AddInboxService(table_, inbox);
  AddInboxRelay(table_, bus_.admission, stored_ ? &stored_->inboxes : nullptr);
  AddHealthService(table_, loop_);
}

SettingFiles::Hooks Broker::ReloadHooks() {
  return {
      .change_namespaces =
          [this](const TopicRules& next, std::function<void()> in_force) {
            bus_.namespaces.Change(next, std::move(in_force));
            if (stored_) stored_->sql_rules.Set(bus_.rules);
          },
      .change_keys =
          [this](const std::vector<ApiKey>& keys) {
            backend_keys_.Replace(keys);
            server_.OnKeysChanged();
          },
  };
}

absl::Status Broker::Start() {
  bus_.proofs.Start(Now::Read().wall);
  loop_.Every(Downlinks::kTick, [this] { bus_.Tick(Now::Read()); });
  if (stored_) loop_.Every(Downlinks::kTick, [this] { stored_->sql_rules.StoreIfDue(); });
  cluster_->Start({
      .on_lease_taken = [this](Transaction& tx) { stored_->OnLeaseTaken(tx); },
      .on_unready =
          [this](const absl::Status& why) {
            link_service_.EndAll(Std(why.message()));
            bus_.watchers.EndAll(why);
          },
      .on_fatal =
          [this](const absl::Status& why) {
            fatal_ = why;
            RaiseStopSignal();
          },
  });

  admin_.Watch("the main loop", std::bind_front(&Loop::Post, &loop_));
  if (config_.http_listen) admin_.Watch("the HTTP thread", http_.executor());
  absl::Status status = server_.Start(config_.listen, config_.certificate, table_);
  if (const auto& address = config_.http_listen; address && status.ok()) {
    status = http_.Start(*address, config_.certificate.get(), table_, loop_);
  }
  return status.ok() ? admin_.Start(config_.admin_listen) : status;
}

bool Broker::Drain() {
  spdlog::info("draining");
  const Time end = Clock::now() + config_.drain_time;
  table_.StartDraining();
  if (stored_) loop_.Post([this, busy = table_.busy().Hold()] { stored_->Drain(busy); });
  const auto idle = [this] { return table_.busy().idle(); };
  if (!AwaitUnlessStopped(config_.drain_time, idle)) return false;
  if (!idle()) {
    spdlog::warn("DRAIN_SECONDS is over; ending the calls that are left");
    return false;
  }
  loop_.Post([this, busy = table_.busy().Hold()] { HoldUntilEventsAreWritten(busy); });
  AwaitUnlessStopped(end - Clock::now(), idle);
  return true;
}

void Broker::HoldUntilEventsAreWritten(const Busy::Token& busy) {
  if (bus_.downlinks.Backlog().working_bytes == 0 && !cluster_->has_unsent_events()) return;
  loop_.After(std::chrono::milliseconds(5), [this, busy] { HoldUntilEventsAreWritten(busy); });
}

absl::Status Broker::Stop(bool drained) {
  http_.Stop();
  server_.Stop();
  if (pool_) {
    // No write may be under way when the next broker takes the lease.
    pool_->Stop();
    sign_ins_->Clear();
  }
  cluster_->Close(drained);
  return fatal_;
}

}  // namespace belfry
