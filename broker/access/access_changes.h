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
#include "broker/db/transaction.h"
#include "broker/db/transaction_queue.h"
#include "common/base/clock.h"
#include "common/base/future.h"

namespace belfry {

// Runs the transactions that change resources, grants and groups, and makes each change known to
// the permits of every broker.
class AccessChanges {
 public:
  // Chooses the queue, so that no change waits behind a slower one. kSlow and kUnbounded share one.
  enum class ChangeClass : uint8_t {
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
  Future<absl::StatusOr<Committed>> Commit(ChangeClass change_class, const Work& work);
  // Commits, and succeeds once the subscriptions that the change affects have been checked again:
  // on every broker if it may have taken access away, and otherwise on this one.
  Future<absl::Status> CommitAndEnforce(ChangeClass change_class, Work work);

  // For other removals, which must wait behind nothing but revocations.
  TransactionQueue& urgent_queue() { return urgent_; }

  // Opens the connections that the first revoke would otherwise wait for.
  void WarmUp();

 private:
  void NotifyPeersOfGrant();

  Parts parts_;
  TransactionQueue urgent_;
  TransactionQueue quick_;
  TransactionQueue slow_;
  bool notice_due_ = false;
};

}  // namespace belfry
