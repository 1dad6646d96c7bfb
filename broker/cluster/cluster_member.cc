#include "broker/cluster/cluster_member.h"

#include <spdlog/spdlog.h>

namespace belfry {

ClusterMember::ClusterMember(ConnectionPool& pool, Loop& loop, Bus& bus, Metrics& metrics,
                             Lease::Options lease)
    : lease_(pool.url(), loop, metrics, std::move(lease)),
      log_(pool, loop, bus, lease_,
           {.leased =
                [this](const std::vector<BrokerId>& leased) {
                  OnRoster(leased);
                  ReviewReadiness();
                },
            .broadcast = [this](const v1::PeerItem& item) { Broadcast(item); },
            .lapsed = [this] { ReviewReadiness(); },
            .unreadable =
                [this](const absl::Status& why) {
                  if (!caught_up_) SetUnready(why);
                }}),
      lease_gauge_(metrics.AddGauge("belfry_broker_leased", "1 while it has its lease.")),
      unready_(absl::UnavailableError("connecting to the database")) {
  // Evictions and pokes are effects, and reach only the sockets of this broker and its peers.
  pool.SetFence([this](Transaction& tx) { lease_.Confirm(tx); });
}

void ClusterMember::Start(Hooks hooks) {
  hooks_ = std::move(hooks);
  lease_.Start({
      .hindrance = [this] { return Hindrance(); },
      .taking =
          [this](Transaction& tx) {
            log_.Prepare(tx, apart());
            hooks_.prepare(tx);
          },
      .renewing = [this](Transaction& tx) { log_.Record(tx, apart()); },
      .held =
          [this](Time end) {
            OnLeased();
            log_.OnLeased(end);
          },
      .lost =
          [this] {
            caught_up_ = false;
            log_.OnLeaseLost();
          },
      .waiting = [this](const absl::Status& why) { SetUnready(why); },
      .fatal = hooks_.fatal,
  });
}

void ClusterMember::Close(bool) {
  log_.Clear();
  lease_.Release();
}

LogRange ClusterMember::Log(Transaction& tx, const v1::Removal& removal) const {
  return log_.Log(tx, {removal});
}

void ClusterMember::ReviewReadiness() {
  lease_gauge_.Set(log_.current() ? 1 : 0);
  caught_up_ |= log_.current();
  if (!caught_up_) return;
  if (!log_.current() && !hears_peers()) {
    // Others may be serving without it, and could not tell if it then lost an event.
    return SetUnready(absl::UnavailableError(
        joined() ? "this broker has lost both its lease and all the other brokers"
                 : "this broker's lease has run out, since the database does not answer"));
  }
  if (joining()) {
    const std::scoped_lock lock(mutex_);
    unready_ = absl::UnavailableError("joining the other brokers");
  } else if (!serving_.exchange(true) && std::exchange(has_served_, true)) {
    spdlog::info("serving again");
  }
}

void ClusterMember::SetUnready(const absl::Status& why) {
  std::unique_lock lock(mutex_);
  const bool news = std::exchange(unready_, why) != why;
  lock.unlock();
  const bool was_serving = serving_.exchange(false);
  if (news || was_serving) spdlog::warn("not ready: {}", Std(why.message()));
  if (was_serving) hooks_.unready(why);
}

absl::Status ClusterMember::Readiness() const {
  if (serving_) return absl::OkStatus();
  const std::scoped_lock lock(mutex_);
  return unready_;
}

}  // namespace belfry
