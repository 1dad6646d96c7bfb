#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "broker/db/connection_pool.h"
#include "broker/db/transaction.h"
#include "broker/db/transaction_queue.h"
#include "broker/inbox/pokes.h"
#include "broker/outbox/outbox_table.h"
#include "broker/outbox/sql_rules.h"

namespace belfry {

// The outbox in PostgreSQL.
class SqlOutboxTable final : public OutboxTable {
 public:
  // Each lane has an Outbox of its own, since notifications wait for inboxes' locks, and events
  // wait for gateways and the authorizer.
  enum class OutboxLane : uint8_t { kNotifications, kEventsAndRechecks };

  SqlOutboxTable(ConnectionPool& pool, OutboxLane lane, const SqlRules& rules, Pokes& pokes)
      : notifies_(lane == OutboxLane::kNotifications),
        rules_(rules),
        pokes_(pokes),
        database_(pool, notifies_ ? WorkClass::kBatch : WorkClass::kShort, 1) {}

  bool HasBacklog(Transaction& tx) const;

  void Take(const std::vector<OutboxRow>& finished, size_t limit,
            std::function<void(Taken)> done) override;
  void Delete(const std::vector<OutboxRow>& finished, Done done) override;
  void SetAside(int64_t id, const std::string& error, Done done) override;

 private:
  // These are for the transaction's thread.
  Taken TakeRows(Transaction& tx, size_t limit) const;
  size_t DeleteRows(Transaction& tx, const std::vector<OutboxRow>& rows) const;
  void SetRowAside(Transaction& tx, int64_t id, std::string_view error) const;

  const bool notifies_;
  const SqlRules& rules_;
  Pokes& pokes_;
  TransactionQueue database_;
};

// Deletes a user's notifications that wait in the outbox.
void EraseWaitingNotifications(Transaction& tx, const std::string& user);

}  // namespace belfry
