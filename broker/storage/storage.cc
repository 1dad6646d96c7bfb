#include "broker/storage/storage.h"

#include <fmt/format.h>
#include <unistd.h>
#include <boost/asio/ip/host_name.hpp>

#include "broker/bus/removals.h"
#include "broker/storage/stored_lockouts.h"

namespace belfry {

Storage::Storage(const DatabaseSource& source, uint32_t retention_days, Loop& loop, Bus& bus,
                 std::optional<Lease::Sharing> sharing,
                 std::function<void(const absl::Status&)> fatal)
    : lease(source, loop, fmt::format("{} (pid {})", boost::asio::ip::host_name(), getpid()),
            std::move(sharing)),
      removals(source, loop, 2),
      access(source, loop, 3),
      slow_access(source, loop, 3),
      proofs(source, loop, /*alone=*/!bus.replicator.joined()),
      notifier(source, loop, bus),
      inbox(source, loop, bus),
      retention(source, loop, bus, retention_days),
      notification_outbox(source, loop, bus, Outbox::Lane::kNotifications),
      event_outbox(source, loop, bus, Outbox::Lane::kEventsAndRechecks),
      bus_(bus) {
  const auto prepare = [this, &loop, &bus](Transaction& tx) {
    LoadLockouts(tx, bus.lockouts);
    tx.AfterCommit([&loop, &bus] { bus.proofs.Start(loop.now().wall); });
    Outbox::StoreRules(tx, bus.rules);
    notification_outbox.Prepare(tx);
    event_outbox.Prepare(tx);
  };
  bus.entrance.StoreProofsIn(proofs);
  removals.Warm();
  lease.Start({prepare, [this] { retention.Schedule(); }, std::move(fatal)});
}

void Storage::Announce(Transaction& tx, const Edit& edit) {
  tx.AfterCommit([this, edit] {
    bus_.permits.Recheck({edit.fact});
    if (edit.additive) bus_.replicator.TellGranted();
  });
  lease.Confirm(tx);
  if (!edit.additive) bus_.replicator.Log(tx, RemovalOf(edit.fact));
}

void Storage::Close() {
  removals.Stop();
  access.Stop();
  slow_access.Stop();
  proofs.Stop();
  notifier.Stop();
  inbox.Stop();
  retention.Stop();
  notification_outbox.Stop();
  event_outbox.Stop();
  lease.Release();
}

}  // namespace belfry
