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

constexpr std::chrono::seconds kTerm{5};
// For clocks that run at different rates.
constexpr milliseconds kMargin{250};
constexpr milliseconds kRenewEvery{1000};
constexpr milliseconds kRetryEvery{200};
// After an outage the lease has run out through no fault of its holder, which gets this long.
constexpr milliseconds kHeadStart{5000};

constexpr const char* kTakenOver = "another broker has taken over this database's lease";

}  // namespace

Lease::Lease(const DatabaseSource& source, Loop& loop, std::string name,
             std::optional<Sharing> sharing)
    : loop_(loop),
      sharing_(std::move(sharing)),
      id_(sharing_ ? sharing_->holder : RandomUuid()),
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

std::string Lease::Take(Transaction& tx) {
  // A newer broker may have come and gone during the wait. Its lock also makes brokers take turns.
  Migrate(tx);
  const std::optional<std::string> terms = sharing_ ? std::optional(sharing_->terms) : std::nullopt;
  // A broker whose row is gone exits, so none is deleted while a live one bars the way.
  tx.Query(R"(
      DELETE FROM belfry.lease WHERE expires_at < clock_timestamp() AND (terms = $1) IS NOT TRUE
        AND NOT EXISTS (SELECT FROM belfry.lease
                        WHERE expires_at >= clock_timestamp() AND (terms = $1) IS NOT TRUE))",
           terms);
  const Rows rivals = tx.Query(R"(
      SELECT holder_name, terms FROM belfry.lease WHERE holder <> $1 AND (terms = $2) IS NOT TRUE
      ORDER BY expires_at < clock_timestamp(), held_since)",
                               id_, terms);
  if (!rivals.empty()) {
    const bool joined = !rivals.front().IsNull(1);
    return fmt::format("the broker {}{} holds this database's lease; waiting for it to end",
                       Quoted(rivals.front().Text(0)),
                       joined && terms ? ", which has other namespaces,"
                       : joined        ? ", which has NATS_URL,"
                       : terms         ? ", which has no NATS_URL,"
                                       : "");
  }
  tx.Query(R"(
      INSERT INTO belfry.lease (holder, holder_name, terms, held_since, expires_at)
      VALUES ($1, $2, $3, clock_timestamp(), clock_timestamp() + $4 * interval '1 second')
      ON CONFLICT (holder) DO UPDATE
      SET held_since = excluded.held_since, expires_at = excluded.expires_at)",
           id_, name_, terms, kTerm.count());
  if (sharing_) sharing_->taking(tx);
  hooks_.prepare(tx);
  return {};
}

void Lease::Acquire() {
  if (const absl::Status clear = sharing_ ? sharing_->hindrance() : absl::OkStatus(); !clear.ok()) {
    return Wait(clear, &Lease::Acquire);
  }
  const auto on_end = [this, asked = Clock::now()](const absl::StatusOr<std::string>& obstacle) {
    if (!obstacle.ok() && !absl::IsUnavailable(obstacle.status())) {
      return hooks_.fatal(SettingError("DATABASE_URL", Std(obstacle.status().message())));
    }
    if (!obstacle.ok()) {
      return Wait(obstacle.status(), rival_seen_ ? &Lease::StandBack : &Lease::Acquire);
    }
    if (!obstacle->empty()) {
      rival_seen_ = true;
      return Wait(absl::UnavailableError(*obstacle), &Lease::Acquire);
    }
    spdlog::info("holding the database's lease, and serving");
    held_ = true;
    hooks_.serve();
    OnHeld(asked);
  };
  database_.Run(TransactionKind::kLongWrite, std::bind_front(&Lease::Take, this), on_end);
}

void Lease::OnHeld(Time asked) {
  if (sharing_) sharing_->held(asked + kTerm - kMargin);
  loop_.After(asked + kRenewEvery - Clock::now(), [this] { Renew(); });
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
    const Rows renewed = tx.Query(R"(
        UPDATE belfry.lease SET expires_at = clock_timestamp() + $2 * interval '1 second',
          held_since = CASE WHEN expires_at < clock_timestamp() THEN clock_timestamp()
                       ELSE held_since END
        WHERE holder = $1)",
                                  id_, kTerm.count());
    if (sharing_) sharing_->renewing(tx);
    return renewed.affected() > 0;
  };
  const Time asked = Clock::now();
  database_.Run(TransactionKind::kQuickWrite, renew,
                [this, asked](const absl::StatusOr<bool>& renewed) {
                  if (renewed.ok() && !*renewed) {
                    SetUnready(absl::UnavailableError(kTakenOver));
                    held_ = false;
                    return hooks_.fatal(absl::AbortedError(kTakenOver));
                  }
                  if (std::exchange(interrupted_, !renewed.ok()) != !renewed.ok()) {
                    renewed.ok() ? spdlog::info("the database is back")
                                 : spdlog::warn("{}", Std(renewed.status().message()));
                  }
                  renewed.ok() ? OnHeld(asked) : loop_.After(kRetryEvery, [this] { Renew(); });
                });
}

void Lease::Wait(const absl::Status& why, void (Lease::*step)()) {
  loop_.After(kRetryEvery, [this, step] { (this->*step)(); });
  SetUnready(why);
}

void Lease::SetUnready(const absl::Status& why) {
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
