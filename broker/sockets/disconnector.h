#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "belfry/v1/bus.pb.h"
#include "belfry/v1/peer.pb.h"
#include "broker/auth/lockouts.h"
#include "broker/cluster/peers.h"
#include "broker/cluster/removal_log.h"
#include "broker/db/transaction_queue.h"
#include "broker/sockets/evictor.h"
#include "common/base/clock.h"
#include "common/base/future.h"

namespace belfry {

// Closes sockets for good: on every broker, and across restarts if there is a database.
class Disconnector {
 public:
  struct Parts {
    Evictor& evictor;
    const Lockouts& lockouts;
    Peers& peers;
    RemovalLog& log;
    Scheduler& scheduler;
    TransactionQueue* database;  // Null if there is none.
  };

  using Disconnected = Future<absl::StatusOr<v1::DisconnectResponse>>;

  explicit Disconnector(const Parts& parts) : parts_(parts) {}

  // Closes a user's sockets and refuses their older credentials. It succeeds once that is stored,
  // and a token issued from then on would work.
  Disconnected CutOffUser(const std::string& user);

  // Closes one socket, and keeps its gateway from restoring it. It is `removed` if Disconnect
  // asked.
  Disconnected CloseSocket(const std::string& connection, bool removed);

 private:
  struct StoredLockout {
    v1::Removal removal;
    LogRange entries;
  };

  Disconnected LockOut(v1::Removal removal);
  Future<v1::DisconnectResponse> CloseEverywhere(const v1::Removal& removal);
  Future<absl::StatusOr<StoredLockout>> Store(const v1::Removal& removal);

  Parts parts_;
};

}  // namespace belfry
