#include "broker/db/lease.h"

#include <spdlog/spdlog.h>
#include <utility>

#include "broker/db/migrate.h"
#include "common/ids.h"
#include "common/json.h"
#include "common/settings.h"

namespace belfry {
namespace {

using std::chrono::milliseconds;

constexpr const char* kTerm = "5 seconds";
constexpr milliseconds kRenewEvery{1000};
constexpr milliseconds kRetryEvery{200};
// After an outage the lease has run out through no fault of its holder, which gets this long.
constexpr milliseconds kHeadStart{5000};

constexpr const char* kTakenOver = "another broker has taken over this database's lease";

}  // namespace

Lease::Lease(const DatabaseSource& source, Loop& loop, std::string name)
    : loop_(loop),
      id_(RandomUuid()),
      name_(std::move(name)),
      waiting_(absl::UnavailableError("connecting to the database")),
      database_(source, loop, 1) {}

void Lease::Start(Hooks hooks) {
  hooks_ = std::move(hooks);
  loop_.After({}, [this] { Prepare(); });
}

void Lease::Prepare() {
  database_.Run(TransactionKind::kLongWrite, Migrate, [this](const absl::Status& status) {
    if (status.ok()) return Acquire();
    if (absl::IsUnavailable(status) && !Database::Refused(status)) {
      return Wait(status, &Lease::Prepare);
    }
    hooks_.fatal(SettingError("DATABASE_URL", Std(status.message())));
  });
}

void Lease::Acquire() {
  // Returns the name of the broker that has the lease, if another has.
  const auto take = [this](Transaction& tx) -> std::string {
    const Rows taken = tx.Query(R"(
        INSERT INTO belfry.lease (holder, holder_name, expires_at)
        VALUES ($1, $2, clock_timestamp() + $3::interval)
        ON CONFLICT (only_row) DO UPDATE
        SET holder = $1, holder_name = $2, expires_at = excluded.expires_at
        WHERE lease.holder = $1 OR lease.expires_at < clock_timestamp())",
                                id_, name_, kTerm);
    if (taken.affected() == 0) {
      return Quoted(tx.Query("SELECT holder_name FROM belfry.lease").front().Text(0));
    }
    Migrate(tx);  // A newer broker may have come and gone during the wait.
    hooks_.prepare(tx);
    return {};
  };
  database_.Run(
      TransactionKind::kLongWrite, take, [this](const absl::StatusOr<std::string>& rival) {
        if (!rival.ok() && !absl::IsUnavailable(rival.status())) {
          return hooks_.fatal(SettingError("DATABASE_URL", Std(rival.status().message())));
        }
        if (!rival.ok())
          return Wait(rival.status(), rival_seen_ ? &Lease::StandBack : &Lease::Acquire);
        if (!rival->empty()) {
          rival_seen_ = true;
          return Wait(
              absl::UnavailableError(fmt::format(
                  "the broker {} holds this database's lease; waiting for it to end", *rival)),
              &Lease::Acquire);
        }
        spdlog::info("holding the database's lease, and serving");
        held_ = true;
        hooks_.serve();
        loop_.After(kRenewEvery, [this] { Renew(); });
      });
}

void Lease::StandBack() {
  database_.Run(
      TransactionKind::kRead, [](Transaction&) {},
      [this](const absl::Status& status) {
        if (!status.ok()) return Wait(status, &Lease::StandBack);
        loop_.After(kHeadStart, [this] { Acquire(); });
      });
}

void Lease::Renew() {
  const auto renew = [this](Transaction& tx) {
    return tx.Query(R"(
        UPDATE belfry.lease SET expires_at = clock_timestamp() + $2::interval WHERE holder = $1)",
                    id_, kTerm)
               .affected() > 0;
  };
  database_.Run(TransactionKind::kQuickWrite, renew, [this](const absl::StatusOr<bool>& renewed) {
    if (renewed.ok() && !*renewed) {
      Wait(absl::UnavailableError(kTakenOver), nullptr);
      held_ = false;
      return hooks_.fatal(absl::AbortedError(kTakenOver));
    }
    if (std::exchange(interrupted_, !renewed.ok()) != !renewed.ok()) {
      renewed.ok() ? spdlog::info("the database is back")
                   : spdlog::warn("{}", Std(renewed.status().message()));
    }
    loop_.After(renewed.ok() ? kRenewEvery : kRetryEvery, [this] { Renew(); });
  });
}

void Lease::Wait(const absl::Status& why, void (Lease::*step)()) {
  if (step != nullptr) loop_.After(kRetryEvery, [this, step] { (this->*step)(); });
  const std::scoped_lock lock(mutex_);
  if (std::exchange(waiting_, why) != why) spdlog::warn("not ready: {}", Std(why.message()));
}

void Lease::Release() {
  database_.Stop();
  if (!held_.exchange(false)) return;
  const absl::Status status = database_.RunNow(
      [this](Transaction& tx) { tx.Query("DELETE FROM belfry.lease WHERE holder = $1", id_); });
  if (!status.ok()) spdlog::warn("the lease is left to run out: {}", Std(status.message()));
}

absl::Status Lease::Readiness() const {
  if (held_) return absl::OkStatus();
  const std::scoped_lock lock(mutex_);
  return waiting_;
}

void Lease::Confirm(Transaction& tx) const {
  if (tx.Query("SELECT FROM belfry.lease WHERE holder = $1", id_).empty()) {
    tx.Fail(absl::UnavailableError(kTakenOver));
  }
}

}  // namespace belfry
