#include "broker/wiring/database_features.h"

#include "broker/access/removals.h"
#include "broker/auth/stored_lockouts.h"

namespace belfry {

Storage::Storage(ConnectionPool& pool, uint32_t retention_days, Loop& loop, Bus& bus)
    : removals(pool, WorkClass::kUrgent, 2),
      access(pool, WorkClass::kShort, 3),
      slow_access(pool, WorkClass::kLong, 3),
      sign_ins(pool, /*alone=*/!bus.replicator.joined()),
      notifier(pool, bus),
      inbox(pool, bus),
      retention(pool, loop, bus, retention_days),
      notification_outbox(pool, loop, bus, Outbox::Lane::kNotifications),
      event_outbox(pool, loop, bus, Outbox::Lane::kEventsAndRechecks),
      bus_(bus) {
  bus.entrance.StoreSignInsIn(sign_ins);
}

void Storage::Prepare(Transaction& tx) {
  LoadLockouts(tx, bus_.lockouts);
  Outbox::StoreRules(tx, bus_.rules);
  notification_outbox.Prepare(tx);
  event_outbox.Prepare(tx);
  tx.AfterCommit([this] {
    bus_.proofs.Start(bus_.clock.now().wall);
    if (std::exchange(started_, true)) return;
    retention.Schedule();
    // Each opens a connection, which the first revoke would otherwise wait for.
    for (Database* database : {&removals, &removals, &access}) {
      database->Run(TransactionKind::kRead, [](Transaction&) {}, [](const absl::Status&) {});
    }
  });
}

LogRange Storage::Announce(Transaction& tx, const Edit& edit) {
  tx.AfterCommit([this, edit] {
    bus_.permits.Recheck({edit.fact});
    if (edit.additive) bus_.replicator.TellGranted();
  });
  return edit.additive ? LogRange() : bus_.replicator.Log(tx, RemovalOf(edit.fact));
}

}  // namespace belfry
