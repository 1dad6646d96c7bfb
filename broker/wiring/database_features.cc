#include "broker/wiring/database_features.h"

#include <functional>
#include <utility>

#include "broker/auth/stored_lockouts.h"
#include "broker/inbox/insert.h"

namespace belfry {

DatabaseFeatures::DatabaseFeatures(ConnectionPool& pool, Bus& bus, Pokes& pokes,
                                   uint32_t retention_days)
    : access(pool,
             {bus.permits, bus.removals, bus.env.cluster.removal_log(), bus.peers, bus.env.clock}),
      inboxes(pool, pokes),
      notifier(std::bind_front(&DatabaseFeatures::CommitDrafts, this)),
      retention(pool, {bus.rules, bus.publisher, bus.env.cluster.leadership(), bus.env.clock},
                retention_days),
      sql_rules(pool, bus.rules, bus.env.cluster.leadership()),
      bus_(bus),
      pokes_(pokes),
      small_commits_(pool, WorkClass::kBatch, 1),
      crowd_commits_(pool, WorkClass::kLong, 1),
      notification_rows_(pool, SqlOutboxTable::OutboxLane::kNotifications, sql_rules, pokes),
      event_rows_(pool, SqlOutboxTable::OutboxLane::kEventsAndRechecks, sql_rules, pokes),
      notification_outbox_(notification_rows_, bus.pipeline, bus.env.cluster.leadership(),
                           bus.env.clock),
      event_outbox_(event_rows_, bus.pipeline, bus.env.cluster.leadership(), bus.env.clock) {}

void DatabaseFeatures::OnLeaseTaken(Transaction& tx) {
  sql_rules.OnLeaseTaken(tx);
  tx.AfterCommit([this, lockouts = StoredLockouts(tx),
                  notifications_wait = notification_rows_.HasBacklog(tx),
                  events_wait = event_rows_.HasBacklog(tx)] {
    lockouts.CopyTo(bus_.cut_offs, bus_.closed);
    bus_.proofs.Start(bus_.env.clock.now().wall);
    if (std::exchange(started_, true)) return;
    notification_outbox_.Start(notifications_wait);
    event_outbox_.Start(events_wait);
    retention.Schedule();
    access.WarmUp();
  });
}

void DatabaseFeatures::Drain(const Busy::Token& busy) {
  notification_outbox_.Drain(busy);
  event_outbox_.Drain(busy);
}

void DatabaseFeatures::CommitDrafts(Notifier::CommitLane lane,
                                    std::span<const NotificationDraft> drafts,
                                    Notifier::Committed done) {
  const auto store = [this, drafts](Transaction& tx) {
    InsertedNotifications inserted = InsertNotifications(tx, drafts);
    pokes_.Received(tx, std::move(inserted.recipients));
    return std::move(inserted.rows_by_draft);
  };
  TransactionQueue& queue = lane == Notifier::CommitLane::kCrowd ? crowd_commits_ : small_commits_;
  queue.Run(TransactionKind::kWrite, store, std::move(done));
}

}  // namespace belfry
