#pragma once

#include <atomic>
#include <string>
#include <utility>

#include "broker/cluster/lease/lease_store.h"
#include "broker/db/connection_pool.h"
#include "broker/db/transaction.h"
#include "broker/db/transaction_queue.h"
#include "common/runtime/metrics.h"

namespace belfry {

class Loop;

// Keeps a broker's lease as a row of belfry.lease. It has a connection of its own, so that no load
// can delay a renewal.
class PostgresLeaseStore final : public LeaseStore {
 public:
  PostgresLeaseStore(LeaseOptions options, const std::string& url, Loop& loop, Metrics& metrics);

  // Makes `work` the last step of each transaction that takes the lease. Call this before Take.
  void RunWhenTaking(Transaction::Work work) { when_taking_ = std::move(work); }

  void MigrateSchema(Done done) override;
  void ProbeTimeline(Done done) override;
  void Ping(Done done) override;
  void Take(const LeaseClaim& claim, OnAttempt done) override;
  void Renew(const LeaseCheckpoint& last, const LeaseReport& report, OnRenewal done) override;

  // Abandons any transaction, and deletes the lease's row if it is `held`. Call this after the loop
  // has stopped.
  void Close(bool held);

  // The next two are steps of other transactions, on any thread.

  // Whether the database still has all that `checkpoint` shows, which must be older than `tx`.
  bool HasReached(Transaction& tx, const LeaseCheckpoint& checkpoint) const;
  // Fails `tx` if another broker has taken over, since this one could not reach that one's sockets.
  void Fence(Transaction& tx) const;

 private:
  LeaseAttempt TryToTake(Transaction& tx, const LeaseClaim& claim) const;
  void WriteReport(Transaction& tx, const LeaseReport& report) const;
  // Returns an SQL expression for LeaseCheckpoint::database_identity.
  std::string IdentitySql() const;

  const LeaseOptions options_;
  const std::string name_;  // Tells a waiting broker's operator which broker has the lease.
  Transaction::Work when_taking_;
  std::atomic<bool> shows_timeline_ = true;
  ConnectionPool pool_;
  TransactionQueue database_{pool_, WorkClass::kBatch, 1};
};

}  // namespace belfry
