#pragma once

#include <memory>
#include <mutex>

#include "broker/cluster/leadership.h"
#include "broker/db/connection_pool.h"
#include "broker/db/transaction_queue.h"
#include "broker/publish/publication_rules.h"

namespace belfry {

// Keeps the tables by which the SQL functions check their arguments equal to the rules of the
// leader, which reads the outbox. So while joined brokers have different namespaces, a function
// accepts only what will be published.
class SqlRules {
 public:
  using Snapshot = std::shared_ptr<const PublicationRules>;

  SqlRules(ConnectionPool& pool, const PublicationRules& rules, const Leadership& leadership)
      : leadership_(leadership),
        database_(pool, WorkClass::kShort, 1),
        current_(std::make_shared<PublicationRules>(rules)) {}

  // This broker's rules. Any thread may call this.
  Snapshot current() const;

  void Set(const PublicationRules& rules);
  // For each transaction that takes the lease. The only broker writes its rules before it serves.
  void OnLeaseTaken(Transaction& tx);
  // Call this often. It writes the rules if this broker leads and has not written them since.
  void StoreIfDue();

 private:
  const Leadership& leadership_;
  TransactionQueue database_;
  mutable std::mutex mutex_;  // Guards `current_`.
  Snapshot current_;
  Snapshot stored_;  // Null if another broker may have written since.
  bool storing_ = false;
};

}  // namespace belfry
