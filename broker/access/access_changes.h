#pragma once

#include <cstdint>
#include <functional>

#include "absl/status/statusor.h"
#include "broker/access/grants.h"
#include "broker/access/permits.h"
#include "broker/access/removals.h"
#include "broker/cluster/peers.h"
#include "broker/cluster/removal_log.h"
#include "broker/db/connection_pool.h"
#include "broker/db/database.h"
#include "broker/db/transaction.h"
#include "common/base/clock.h"
#include "common/base/future.h"

namespace belfry {

// Runs the transactions that change resources, grants and groups, and makes each change known to
// the permits of every broker.
class AccessChanges {
 public:
  // How long a change may take. Each has its own queue, so that none waits behind a slower one,
  // except that the last two share theirs.
  enum class Speed : uint8_t {
    kUrgent,     // A revocation.
    kQuick,      // A few rows.
    kSlow,       // Seconds, such as notifying a large group.
    kUnbounded,  // Minutes, such as deleting a large tree.
  };

  // Runs on the transaction's thread, and returns what it has changed.
  using Work = std::function<Edit(Transaction&)>;

  struct Committed {
    Edit edit;
    LogRange entries;  // In the log of removals. An additive edit has none.
  };

  struct Parts {
    Permits& permits;
    Removals& removals;
    const RemovalLog& log;
    Peers& peers;
    Scheduler& scheduler;
  };

  AccessChanges(ConnectionPool& pool, const Parts& parts);

  // Once the commit is over, every broker applies the change without a further call.
  Future<absl::StatusOr<Committed>> Commit(Speed speed, const Work& work);
  // Commits, and succeeds once the subscriptions that the change affects have been checked again:
  // on every broker if it may have taken access away, and otherwise on this one.
  Future<absl::Status> CommitAndEnforce(Speed speed, Work work);

  // For other removals, which must wait behind nothing but revocations.
  Database& urgent_queue() { return urgent_; }

  // Opens the connections that the first revoke would otherwise wait for.
  void WarmUp();

 private:
  void NotifyPeersOfGrant();

  Parts parts_;
  Database urgent_;
  Database quick_;
  Database slow_;
  bool notice_due_ = false;
};

}  // namespace belfry
