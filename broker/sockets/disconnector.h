#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/v1/bus.pb.h"
#include "belfry/v1/peer.pb.h"
#include "broker/auth/cut_off.h"
#include "broker/auth/postdated_tokens.h"
#include "broker/cluster/peers.h"
#include "broker/cluster/removal_log.h"
#include "broker/db/group_commit.h"
#include "broker/db/transaction_queue.h"
#include "broker/sockets/evictor.h"
#include "common/base/clock.h"
#include "common/base/future.h"

namespace belfry {

// Makes cut-offs, and closes sockets for good: on every broker, and across restarts if there is a
// database. Each call succeeds once its change is stored and in force everywhere.
class Disconnector {
 public:
  struct Parts {
    Evictor& evictor;
    const PostdatedTokens& postdated;
    Peers& peers;
    RemovalLog& log;
    Scheduler& scheduler;
    TransactionQueue* database;  // Null if there is none.
  };

  using Disconnected = Future<absl::StatusOr<v1::DisconnectResponse>>;

  explicit Disconnector(const Parts& parts);

  // Closes a user's sockets and refuses their older credentials, or with a `session`, that
  // session's. A token of a new sign-in, issued after the answer, works.
  Disconnected CutOffUser(const std::string& user, const std::string& session = "");

  // Takes a tenant from a user's sockets and older credentials. It closes nothing.
  Disconnected CutOffTenant(const std::string& user, const std::string& tenant);

  // Closes one socket, and keeps its gateway from restoring it. It is `removed` if Disconnect
  // asked.
  Disconnected CloseSocket(const std::string& connection, bool removed);

 private:
  struct Committed {
    std::vector<v1::Removal> removals;
    LogRange entries;
  };

  // A cut-off of all that the user has now.
  v1::Removal NewCutOff(const std::string& user) const;
  Disconnected LockOut(v1::Removal removal);
  Committed Commit(Transaction& tx, const std::vector<v1::Removal>& removals);
  // Gives the removal as it is stored, once every broker has applied that.
  Future<absl::StatusOr<v1::Removal>> StoreAndSpread(v1::Removal removal);

  Parts parts_;
  std::optional<GroupCommit<v1::Removal, Committed>> commits_;  // Empty without a database.
};

}  // namespace belfry
