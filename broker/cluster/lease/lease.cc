// The rules:
//
// 1. A broker takes a lease only when no rival, a broker on other terms, has a live one. Until then
//    it is not ready.
// 2. The holder renews every second, or five times in a shorter lease. It counts the lease from the
//    time it asked, less a margin, so the lease ends sooner by its clock than by the database's.
// 3. An outage of the database does not lose the lease, which only runs out until it is renewed.
// 4. Each renewal first checks that no restore or failover has rewound the database. If one has, or
//    the lease's row is gone, the lease is lost and is taken again from the start.
// 5. A broker that has lost its lease and then finds a rival has been taken over, and stops.
// 6. After a rewind or an outage, a rival's lease may look expired while the rival still counts on
//    it. So a broker that has seen either waits the length of a lease before it tries again.

#include "broker/cluster/lease/lease.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <chrono>
#include <functional>

#include "broker/db/connection.h"
#include "common/base/text.h"
#include "common/runtime/settings.h"

namespace belfry {
namespace {

// The margin allows for clocks that run at different rates.
constexpr std::chrono::milliseconds kMargin{250};
constexpr std::chrono::milliseconds kRenewEvery{1000};
constexpr std::chrono::milliseconds kRetryEvery{200};

}  // namespace

Lease::Lease(LeaseOptions options, LeaseStore& store, Scheduler& scheduler, Metrics& metrics)
    : options_(std::move(options)),
      store_(store),
      scheduler_(scheduler),
      losses_counter_(metrics.AddCounter(
          "belfry_broker_database_rewinds_total",
          "Times that the database was found restored, failed over, or without this lease.")) {}

void Lease::Start(LeaseObserver& observer) {
  observer_ = &observer;
  scheduler_.After({}, [this] { MigrateSchema(); });
}

// Taking the lease.

void Lease::MigrateSchema() {
  store_.MigrateSchema([this](const absl::Status& status) {
    if (status.ok()) return ProbeTimeline();
    if (absl::IsUnavailable(status) && FaultOf(status) != DbFault::kRefused) {
      return Retry(status, &Lease::MigrateSchema);
    }
    observer_->OnFatal(SettingError("DATABASE_URL", Std(status.message())));
  });
}

void Lease::ProbeTimeline() {
  store_.ProbeTimeline([this](const absl::Status& status) {
    if (absl::IsUnavailable(status)) return Retry(status, &Lease::ProbeTimeline);
    if (!status.ok()) {
      spdlog::warn(
          "the server hides its timeline, so a failover that loses less than a second may go "
          "unnoticed");
    }
    Acquire();
  });
}

void Lease::Acquire() {
  if (const absl::Status allowed = observer_->MayTakeLease(); !allowed.ok()) {
    return Retry(allowed, &Lease::Acquire);
  }
  store_.Take({.retaking = losses_ > 0,
               .rivals_expiry = rivals_expiry_,
               .transport_down = observer_->Report().transport_down},
              std::bind_front(&Lease::OnAttempt, this, scheduler_.now().steady));
}

void Lease::OnAttempt(Time asked, const absl::StatusOr<LeaseAttempt>& attempt) {
  if (!attempt.ok()) {
    const absl::Status& status = attempt.status();
    // A restore that is under way makes statements fail for a while.
    const bool transient = absl::IsUnavailable(status) || (losses_ > 0 && absl::IsInternal(status));
    if (!transient) return observer_->OnFatal(SettingError("DATABASE_URL", Std(status.message())));
    const bool rival_seen = rivals_expiry_ != absl::InfinitePast();
    return Retry(absl::UnavailableError(status.message()),
                 rival_seen ? &Lease::YieldToRival : &Lease::Acquire);
  }
  if (const std::optional<LeaseCheckpoint>& taken = attempt->taken) {
    spdlog::info("holding the database's lease, and serving");
    rivals_expiry_ = absl::InfinitePast();
    observer_->OnLeaseTaken(attempt->log_end);
    return OnHeld(asked, *taken);
  }
  if (losses_ > 0) {
    observer_->OnWaiting(absl::UnavailableError(kLeaseTakenOver));
    return observer_->OnFatal(absl::AbortedError(kLeaseTakenOver));
  }
  observer_->OnWaiting(absl::UnavailableError(attempt->obstacle));
  rivals_expiry_ = attempt->rivals_expiry;
  scheduler_.After(attempt->rewound ? Duration(options_.duration) : kRetryEvery,
                   [this] { Acquire(); });
}

void Lease::YieldToRival() {
  store_.Ping([this](const absl::Status& status) {
    if (!status.ok()) return Retry(status, &Lease::YieldToRival);
    // The rival could not renew during the outage, and a failover may have lost its renewals.
    scheduler_.After(options_.duration, [this] { Acquire(); });
  });
}

void Lease::Retry(const absl::Status& why, void (Lease::*step)()) {
  scheduler_.After(kRetryEvery, [this, step] { (this->*step)(); });
  observer_->OnWaiting(why);
}

// Keeping the lease.

void Lease::OnHeld(Time asked, LeaseCheckpoint checkpoint) {
  checkpoint_ = std::move(checkpoint);
  observer_->OnLeaseHeld(asked + options_.duration - kMargin);
  RenewAfter(asked + std::min<Duration>(kRenewEvery, Duration(options_.duration) / 5) -
             scheduler_.now().steady);
}

void Lease::RenewAfter(Duration delay) {
  scheduler_.After(delay, [this, losses = losses_] {
    if (losses == losses_) Renew();
  });
}

void Lease::Renew() {
  const auto on_end = [this, asked = scheduler_.now().steady, losses = losses_](
                          const absl::StatusOr<std::optional<LeaseCheckpoint>>& renewed) {
    if (losses != losses_) return;
    if (std::exchange(renewal_failed_, !renewed.ok()) != !renewed.ok()) {
      renewed.ok() ? spdlog::info("the database is back")
                   : spdlog::warn("{}", Std(renewed.status().message()));
    }
    if (absl::IsUnavailable(renewed.status())) return RenewAfter(kRetryEvery);
    const std::optional<LeaseCheckpoint> checkpoint = renewed.value_or(std::nullopt);
    checkpoint ? OnHeld(asked, *checkpoint) : Lose();
  };
  store_.Renew(checkpoint_.value_or(LeaseCheckpoint()), observer_->Report(), on_end);
}

void Lease::Lose() {
  if (!std::exchange(checkpoint_, std::nullopt)) return;
  ++losses_;
  losses_counter_.Increment();
  observer_->OnWaiting(absl::UnavailableError(
      "the database has been restored or has failed over, or another broker has had the lease"));
  observer_->OnLeaseLost();
  Acquire();
}

}  // namespace belfry
