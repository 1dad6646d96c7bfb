#include "broker/cluster/lease.h"

#include <spdlog/spdlog.h>
#include <unistd.h>
#include <utility>

#include <boost/asio/ip/host_name.hpp>

#include "broker/db/migrate.h"
#include "common/base/json.h"
#include "common/runtime/settings.h"

namespace belfry {
namespace {

using std::chrono::milliseconds;

// For clocks that run at different rates.
constexpr milliseconds kMargin{250};
constexpr milliseconds kRenewEvery{1000};
constexpr milliseconds kRetryEvery{200};

constexpr const char* kTakenOver = "another broker has taken over this database's lease";

// A promotion starts a new timeline. The first function shows it until the server's next
// checkpoint, and the second from then on.
constexpr const char* kTimeline =
    "greatest((pg_control_recovery()).min_recovery_end_timeline,"
    "         (pg_control_checkpoint()).timeline_id)";

std::string DescribeRival(const Rows::Row& rival, bool own_is_joined) {
  const bool joined = !rival.IsNull(1);
  return fmt::format("the broker {}{} holds this database's lease; waiting for it to end",
                     Quoted(rival.Text(0)),
                     joined && own_is_joined ? ", which has other namespaces,"
                     : joined                ? ", which has NATS_URL,"
                     : own_is_joined         ? ", which has no NATS_URL,"
                                             : "");
}

bool HasSchema(Transaction& tx) {
  return !tx.Query("SELECT to_regclass('belfry.migrations')").front().IsNull(0) &&
         !tx.Query("SELECT FROM belfry.migrations LIMIT 1").empty();
}

}  // namespace

Lease::Lease(const std::string& url, Loop& loop, Metrics& metrics, Options options)
    : loop_(loop),
      options_(std::move(options)),
      name_(fmt::format("{} (pid {})", boost::asio::ip::host_name(), getpid())),
      losses_counter_(metrics.AddCounter(
          "belfry_broker_database_rewinds_total",
          "Times that the database was found restored, failed over, or without this lease.")),
      pool_(url, 1, loop, metrics) {}

void Lease::Start(Hooks hooks) {
  hooks_ = std::move(hooks);
  loop_.After({}, [this] { Prepare(); });
}

// Taking it.

void Lease::Prepare() {
  database_.Run(TransactionKind::kLongWrite, Migrate, [this](const absl::Status& status) {
    if (status.ok()) return ProbeTimeline();
    if (absl::IsUnavailable(status) && FaultOf(status) != DbFault::kRefused) {
      return Wait(status, &Lease::Prepare);
    }
    hooks_.fatal(SettingError("DATABASE_URL", Std(status.message())));
  });
}

void Lease::ProbeTimeline() {
  database_.Run(
      TransactionKind::kRead,
      [](Transaction& tx) { tx.Query(fmt::format("SELECT {}", kTimeline).c_str()); },
      [this](const absl::Status& status) {
        if (absl::IsUnavailable(status)) return Wait(status, &Lease::ProbeTimeline);
        shows_timeline_ = status.ok();
        if (!status.ok()) {
          spdlog::warn(
              "the server hides its timeline, so a failover that loses less than a second may go "
              "unnoticed");
        }
        Acquire();
      });
}

void Lease::Acquire() {
  if (const absl::Status clear = hooks_.hindrance(); !clear.ok()) {
    return Wait(clear, &Lease::Acquire);
  }
  database_.Run(
      TransactionKind::kLongWrite,
      [this, again = losses_ > 0, seen = rivals_expiry_](Transaction& tx) {
        return Take(tx, again, seen);
      },
      std::bind_front(&Lease::OnAttempt, this, Clock::now()));
}

Lease::Attempt Lease::Take(Transaction& tx, bool again, absl::Time rivals_expiry) {
  if (again && !HasSchema(tx)) {
    tx.Fail(absl::UnavailableError(
        "the schema belfry is gone; waiting for it to be restored, and a restart makes a new one"));
  }
  // Another release may have come and gone during the wait. Its lock also makes brokers take turns.
  Migrate(tx);
  const Rows rivals = tx.Query(R"(
      SELECT holder_name, terms, expires_at >= clock_timestamp() AS live, max(expires_at) OVER ()
      FROM belfry.lease WHERE holder <> $1 AND (terms = $2) IS NOT TRUE
      ORDER BY live DESC, held_since)",
                               options_.holder, options_.terms);
  if (!rivals.empty()) {
    const absl::Time expiry = rivals.front().Moment(3);
    const bool rewound = expiry < rivals_expiry;
    if (rewound || rivals.front().Boolean(2)) {
      return {.obstacle = DescribeRival(rivals.front(), options_.terms.has_value()),
              .rivals_expiry = expiry,
              .rewound = rewound};
    }
    const Rows ended = tx.Query(R"(
        DELETE FROM belfry.lease
        WHERE holder <> $1 AND (terms = $2) IS NOT TRUE AND expires_at < clock_timestamp())",
                                options_.holder, options_.terms);
    if (ended.affected() != rivals.size()) tx.Fail(absl::AbortedError("a lease was renewed"));
  }
  const std::string insert = fmt::format(R"(
      INSERT INTO belfry.lease (holder, holder_name, terms, held_since, expires_at)
      VALUES ($1, $2, $3, clock_timestamp(), clock_timestamp() + $4 * interval '1 second')
      ON CONFLICT (holder) DO UPDATE
      SET held_since = excluded.held_since, expires_at = excluded.expires_at
      RETURNING {}, expires_at)",
                                         IdentitySql());
  const Rows taken =
      tx.Query(insert.c_str(), options_.holder, name_, options_.terms, options_.duration.count());
  hooks_.taking(tx);
  return {Checkpoint{std::string(taken.front().Text(0)), taken.front().Moment(1)}};
}

void Lease::OnAttempt(Time asked, const absl::StatusOr<Attempt>& attempt) {
  if (!attempt.ok()) {
    const absl::Status& status = attempt.status();
    // A restore that is under way makes statements fail for a while.
    const bool passing = absl::IsUnavailable(status) || (losses_ > 0 && absl::IsInternal(status));
    if (!passing) return hooks_.fatal(SettingError("DATABASE_URL", Std(status.message())));
    const bool rival_seen = rivals_expiry_ != absl::InfinitePast();
    return Wait(absl::UnavailableError(status.message()),
                rival_seen ? &Lease::StandBack : &Lease::Acquire);
  }
  if (const std::optional<Checkpoint>& taken = attempt->taken) {
    spdlog::info("holding the database's lease, and serving");
    rivals_expiry_ = absl::InfinitePast();
    return OnHeld(asked, *taken);
  }
  if (losses_ > 0) {
    hooks_.waiting(absl::UnavailableError(kTakenOver));
    return hooks_.fatal(absl::AbortedError(kTakenOver));
  }
  hooks_.waiting(absl::UnavailableError(attempt->obstacle));
  rivals_expiry_ = attempt->rivals_expiry;
  // In a database that has gone back, a lease looks over while its holder still counts on it.
  loop_.After(attempt->rewound ? Duration(options_.duration) : kRetryEvery, [this] { Acquire(); });
}

void Lease::StandBack() {
  database_.Run(
      TransactionKind::kRead, [](Transaction&) {},
      [this](const absl::Status& status) {
        if (!status.ok()) return Wait(status, &Lease::StandBack);
        // The holder could not renew during the outage, and a failover may have lost its renewals.
        loop_.After(options_.duration, [this] { Acquire(); });
      });
}

void Lease::Wait(const absl::Status& why, void (Lease::*step)()) {
  loop_.After(kRetryEvery, [this, step] { (this->*step)(); });
  hooks_.waiting(why);
}

// Keeping it.

void Lease::OnHeld(Time asked, Checkpoint checkpoint) {
  checkpoint_ = std::move(checkpoint);
  hooks_.held(asked + options_.duration - kMargin);
  RenewAfter(asked + std::min<Duration>(kRenewEvery, Duration(options_.duration) / 5) -
             Clock::now());
}

void Lease::RenewAfter(Duration delay) {
  loop_.After(delay, [this, losses = losses_] {
    if (losses == losses_) Renew();
  });
}

void Lease::Renew() {
  const auto renew = [this, last = checkpoint_.value_or(Checkpoint())](
                         Transaction& tx) -> std::optional<Checkpoint> {
    if (!HasReached(tx, last)) return std::nullopt;
    // The expiry never falls, even if the server's clock does.
    const Rows renewed = tx.Query(R"(
        UPDATE belfry.lease
        SET expires_at = greatest(expires_at, clock_timestamp() + $2 * interval '1 second'),
          held_since = CASE WHEN expires_at < clock_timestamp() THEN clock_timestamp()
                       ELSE held_since END
        WHERE holder = $1 RETURNING expires_at)",
                                  options_.holder, options_.duration.count());
    if (renewed.empty()) return std::nullopt;
    hooks_.renewing(tx);
    return Checkpoint{last.database_identity, renewed.front().Moment(0)};
  };
  const auto on_end = [this, asked = Clock::now(),
                       losses = losses_](const absl::StatusOr<std::optional<Checkpoint>>& renewed) {
    if (losses != losses_) return;
    if (std::exchange(interrupted_, !renewed.ok()) != !renewed.ok()) {
      renewed.ok() ? spdlog::info("the database is back")
                   : spdlog::warn("{}", Std(renewed.status().message()));
    }
    if (absl::IsUnavailable(renewed.status())) return RenewAfter(kRetryEvery);
    const std::optional<Checkpoint> checkpoint = renewed.value_or(std::nullopt);
    checkpoint ? OnHeld(asked, *checkpoint) : Lose();
  };
  database_.Run(TransactionKind::kQuickWrite, renew, on_end);
}

void Lease::Lose() {
  if (!std::exchange(checkpoint_, std::nullopt)) return;
  ++losses_;
  losses_counter_.Increment();
  hooks_.waiting(absl::UnavailableError(
      "the database has been restored or has failed over, or another broker has had the lease"));
  hooks_.lost();
  Acquire();
}

void Lease::Release() {
  pool_.Stop();
  if (!checkpoint_) return;
  const absl::Status status = pool_.RunNow([this](Transaction& tx) {
    tx.Query("DELETE FROM belfry.lease WHERE holder = $1", options_.holder);
  });
  if (!status.ok()) spdlog::warn("the lease is left to run out: {}", Std(status.message()));
}

// Checking it.

std::string Lease::IdentitySql() const {
  return fmt::format(
      "concat_ws('/', (SELECT oid FROM pg_database WHERE datname = current_database()), "
      "'belfry.lease'::regclass::oid, {})",
      shows_timeline_ ? kTimeline : "NULL");
}

bool Lease::HasReached(Transaction& tx, const Checkpoint& checkpoint) const {
  const std::string sql = fmt::format(
      "SELECT FROM belfry.lease WHERE holder = $1 AND expires_at >= $2 AND {} = $3", IdentitySql());
  return !tx.Query(sql.c_str(), options_.holder, checkpoint.expires_at,
                   checkpoint.database_identity)
              .empty();
}

void Lease::Confirm(Transaction& tx) const {
  // This lock holds up a takeover until the commit, and no renewal.
  const char* sql = "SELECT FROM belfry.lease WHERE holder = $1 FOR KEY SHARE";
  if (tx.Query(sql, options_.holder).empty()) {
    tx.Fail(absl::UnavailableError(kTakenOver));
  }
}

}  // namespace belfry
