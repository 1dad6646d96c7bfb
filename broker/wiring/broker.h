#pragma once

#include <memory>

#include "absl/status/status.h"
#include "broker/access/authorizers/timed_authorizer.h"
#include "broker/auth/keyring.h"
#include "broker/auth/stored_sign_ins.h"
#include "broker/cluster/cluster.h"
#include "broker/db/connection_pool.h"
#include "broker/inbox/pokes.h"
#include "broker/server/grpc_server.h"
#include "broker/server/http_api.h"
#include "broker/server/key_guard.h"
#include "broker/server/method_table.h"
#include "broker/services/access_service.h"
#include "broker/services/broker_queries.h"
#include "broker/services/link_service.h"
#include "broker/sockets/disconnector.h"
#include "broker/wiring/bus.h"
#include "broker/wiring/config.h"
#include "broker/wiring/database_features.h"
#include "broker/wiring/setting_files.h"
#include "common/net/admin_server.h"
#include "common/rpc/loop.h"
#include "common/runtime/busy.h"
#include "common/runtime/metrics.h"

namespace belfry {

// The whole broker. It makes every part, hands each the others that it needs, and starts and stops
// them in order. Use it from the main thread.
class Broker {
 public:
  // `config` must outlive it.
  explicit Broker(const BrokerConfig& config);

  // Binds the listeners and starts the loop.
  absl::Status Start();
  // Takes up any change of a setting file. Call it often, and with `force` when asked to.
  void Reload(bool force) { files_.Check(force); }
  // Refuses new calls, and waits for those under way and for the events that they have caused. A
  // stop signal cuts it short. Returns whether every call has finished.
  bool Drain();
  // Call it whether or not Start has succeeded. Returns the fault that made the broker stop itself,
  // if there was one.
  absl::Status Stop(bool drained);

 private:
  void AddServices();
  SettingFiles::Hooks ReloadHooks();
  void HoldUntilEventsAreWritten(const Busy::Token& busy);

  const BrokerConfig& config_;
  Metrics metrics_;
  Keyring backend_keys_;
  const Keyring gateway_keys_;
  KeyGuard guard_{backend_keys_, gateway_keys_, metrics_};
  absl::Status fatal_;

  HttpApi http_;  // It must outlive everything that may hold one of its calls.
  GrpcServer server_;
  Loop& loop_ = server_.loop();

  // The pointers that follow are null without a database, except for the cluster.
  std::unique_ptr<ConnectionPool> pool_;
  std::unique_ptr<Cluster> cluster_;
  std::unique_ptr<StoredSignIns> sign_ins_;
  MethodTable table_;
  TimedAuthorizer authorizer_;
  std::unique_ptr<Moderator> moderator_;
  Bus bus_;
  Pokes pokes_{bus_.publisher};
  std::unique_ptr<DatabaseFeatures> stored_;

  SettingFiles files_;
  Disconnector disconnector_;
  BrokerQueries queries_;
  AccessService access_service_;
  LinkService link_service_;
  AdminServer admin_;
};

}  // namespace belfry
