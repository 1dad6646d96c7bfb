#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "broker/wiring/bus.h"
#include "broker/db/database.h"
#include "common/runtime/busy.h"

namespace belfry {

// Carries out what applications have committed through belfry.publish, notify and recheck.
//
// It polls, because LISTEN does not pass PgBouncer and NOTIFY makes all commits queue on one lock.
// It keeps no cursor, because transactions commit in any order: what is in the table is to be done.
// A notification is stored by the transaction that deletes its row, so exactly once. An event's row
// is deleted after it has gone out, so at least once. Of joined brokers, only the leader does it.
class Outbox {
 public:
  // Each has an Outbox of its own, since notifications wait for inboxes' locks, and events for
  // gateways and the authorizer.
  enum class Lane : uint8_t { kNotifications, kEventsAndRechecks };

  Outbox(ConnectionPool& pool, Loop& loop, Bus& bus, Lane lane)
      : loop_(loop),
        bus_(bus),
        notifies_(lane == Lane::kNotifications),
        database_(pool, notifies_ ? WorkClass::kBatch : WorkClass::kShort, 1) {}

  // Stores what the SQL functions check their arguments by.
  static void StoreRules(Transaction& tx, const PublicationRules& rules);

  // For the transaction that takes the lease. Polling starts after the commit.
  void Prepare(Transaction& tx);

  // Takes no more rows, and keeps `busy` until those that it has carried out are deleted.
  void Drain(Busy::Token busy) {
    if (started_) draining_ = std::move(busy);
  }

 private:
  // After a restore or a failover an id may be given out again, so it alone does not name a row.
  struct RowKey {
    int64_t id;
    int64_t xmin;
  };

  // An event or a recheck.
  struct Order {
    RowKey row;
    std::optional<Draft> draft;
    Fact change;  // If there is no draft.
  };

  struct Taken {
    std::deque<Order> orders;
    int rows = 0;
  };

  void Poll();
  // Takes no rows, and deletes those that it has carried out.
  void Rest();
  Taken Take(Transaction& tx);
  void SetAside(Transaction& tx, int64_t id, std::string_view error) const;
  size_t Delete(Transaction& tx, const std::vector<RowKey>& rows) const;
  void OnFailure(const absl::Status& status);
  // Returns false while it must wait for room on the links.
  bool CarryOut();
  void SpreadRemovals();
  void Resume();

  Loop& loop_;
  Bus& bus_;
  const bool notifies_;
  bool started_ = false;
  Busy::Token draining_;
  std::deque<Order> orders_;
  std::vector<v1::Removal> removals_;  // Begun here. Later events wait until they hold everywhere.

  // The loop leaves these alone while a transaction is under way.
  std::vector<RowKey> finished_;  // Carried out, and still in the table.
  int limit_ = 0;                 // If not 0, a smaller batch, to find a row that fails.
  int64_t first_id_ = 0;          // In the last batch.
  std::string first_error_;       // If set, that row is to be set aside.

  Database database_;
};

}  // namespace belfry
