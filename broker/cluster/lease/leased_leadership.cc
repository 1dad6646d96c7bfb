#include "broker/cluster/lease/leased_leadership.h"

#include <spdlog/spdlog.h>

#include <utility>

#include "common/base/text.h"

namespace belfry {

LeasedLeadership::LeasedLeadership(Lease& lease, StoredRemovalLog& log, Connectivity& connectivity,
                                   Metrics& metrics)
    : lease_(lease),
      log_(log),
      connectivity_(connectivity),
      lease_gauge_(metrics.AddGauge("belfry_broker_leased", "1 while it has its lease.")),
      unready_(absl::UnavailableError("connecting to the database")) {}

void LeasedLeadership::Start(OnError on_unready, OnError on_fatal) {
  on_unready_ = std::move(on_unready);
  on_fatal_ = std::move(on_fatal);
  log_.Start(*this);
  lease_.Start(*this);
}

void LeasedLeadership::OnLeaseHeld(Time end) {
  connectivity_.OnLeaseHeld();
  log_.OnLeaseHeld(end);
}

void LeasedLeadership::OnLeaseLost() {
  caught_up_ = false;
  log_.OnLeaseLost();
}

void LeasedLeadership::OnLeaseHolders(const std::vector<BrokerId>& others) {
  connectivity_.OnLeaseHolders(others);
  ReviewReadiness();
}

void LeasedLeadership::OnReadingFailed(const absl::Status& why) {
  if (!caught_up_) SetUnready(why);
}

void LeasedLeadership::ReviewReadiness() {
  lease_gauge_.Set(log_.current() ? 1 : 0);
  caught_up_ |= log_.current();
  if (!caught_up_) return;
  if (!log_.current() && !connectivity_.hears_peers()) {
    // Others may be serving without it, and could not tell if it then lost an event.
    return SetUnready(absl::UnavailableError(
        lease_.options().admits_peers()
            ? "this broker has lost both its lease and all the other brokers"
            : "this broker's lease has run out, since the database does not answer"));
  }
  if (connectivity_.joining()) {
    const std::scoped_lock lock(mutex_);
    unready_ = absl::UnavailableError("joining the other brokers");
  } else if (!serving_.exchange(true) && std::exchange(has_served_, true)) {
    spdlog::info("serving again");
  }
}

void LeasedLeadership::SetUnready(const absl::Status& why) {
  std::unique_lock lock(mutex_);
  const bool news = std::exchange(unready_, why) != why;
  lock.unlock();
  const bool was_serving = serving_.exchange(false);
  if (news || was_serving) spdlog::warn("not ready: {}", Std(why.message()));
  if (was_serving) on_unready_(why);
}

absl::Status LeasedLeadership::Readiness() const {
  if (serving_) return absl::OkStatus();
  const std::scoped_lock lock(mutex_);
  return unready_;
}

BrokerHealth LeasedLeadership::health() const {
  // A gateway has no other broker to prefer to a lone one.
  if (!lease_.options().admits_peers()) return BrokerHealth::kHealthy;
  if (connectivity_.transport_down()) {
    return log_.current() ? BrokerHealth::kTransportDown
                          : BrokerHealth::kLeaseLapsedAndTransportDown;
  }
  return log_.current() ? BrokerHealth::kHealthy : BrokerHealth::kLeaseLapsed;
}

}  // namespace belfry
