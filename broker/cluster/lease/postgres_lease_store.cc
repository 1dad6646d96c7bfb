#include "broker/cluster/lease/postgres_lease_store.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <boost/asio/ip/host_name.hpp>
#include <optional>
#include <vector>

#include "broker/db/migrate.h"
#include "common/base/json.h"
#include "common/base/text.h"

namespace belfry {
namespace {

// A promotion starts a new timeline. The first function shows it until the server's next
// checkpoint, and the second from then on.
constexpr const char* kTimeline =
    "greatest((pg_control_recovery()).min_recovery_end_timeline,"
    "         (pg_control_checkpoint()).timeline_id)";

std::string DescribeRival(const Rows::Row& rival, bool own_is_joined) {
  const bool joined = !rival.IsNull(1);
  return fmt::format("the broker {}{} holds this database's lease; waiting for it to end",
                     Quoted(rival.Text(0)),
                     joined && own_is_joined ? ", which is joined in another way,"
                     : joined                ? ", which has NATS_URL,"
                     : own_is_joined         ? ", which has no NATS_URL,"
                                             : "");
}

bool HasSchema(Transaction& tx) {
  return !tx.Query("SELECT to_regclass('belfry.migrations')").front().IsNull(0) &&
         !tx.Query("SELECT FROM belfry.migrations LIMIT 1").empty();
}

}  // namespace

PostgresLeaseStore::PostgresLeaseStore(LeaseOptions options, const std::string& url, Loop& loop,
                                       Metrics& metrics)
    : options_(std::move(options)),
      name_(fmt::format("{} (pid {})", boost::asio::ip::host_name(), getpid())),
      pool_(url, 1, loop, metrics) {}

// Taking the lease.

void PostgresLeaseStore::MigrateSchema(Done done) {
  database_.Run(TransactionKind::kLongWrite, Migrate, std::move(done));
}

void PostgresLeaseStore::ProbeTimeline(Done done) {
  database_.Run(
      TransactionKind::kRead,
      [](Transaction& tx) { tx.Query(fmt::format("SELECT {}", kTimeline).c_str()); },
      [this, done = std::move(done)](const absl::Status& status) {
        if (!absl::IsUnavailable(status)) shows_timeline_ = status.ok();
        done(status);
      });
}

void PostgresLeaseStore::Ping(Done done) {
  database_.Run(TransactionKind::kRead, [](Transaction&) {}, std::move(done));
}

void PostgresLeaseStore::Take(const LeaseClaim& claim, OnAttempt done) {
  database_.Run(
      TransactionKind::kLongWrite, [this, claim](Transaction& tx) { return TryToTake(tx, claim); },
      std::move(done));
}

LeaseAttempt PostgresLeaseStore::TryToTake(Transaction& tx, const LeaseClaim& claim) const {
  if (claim.retaking && !HasSchema(tx)) {
    tx.Fail(absl::UnavailableError(
        "the schema belfry is gone; waiting for it to be restored, and a restart makes a new one"));
  }
  // Another release may have come and gone during the wait. Migrate's lock also makes brokers take
  // turns.
  Migrate(tx);
  const Rows rivals = tx.Query(R"(
      SELECT holder_name, terms, expires_at >= clock_timestamp() AS live, max(expires_at) OVER ()
      FROM belfry.lease WHERE holder <> $1 AND (terms = $2) IS NOT TRUE
      ORDER BY live DESC, held_since)",
                               options_.holder, options_.terms);
  if (!rivals.empty()) {
    const absl::Time expiry = rivals.front().Moment(3);
    const bool rewound = expiry < claim.rivals_expiry;
    if (rewound || rivals.front().Boolean(2)) {
      return {.obstacle = DescribeRival(rivals.front(), options_.admits_peers()),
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
  // This lock is rule 5 of stored_removal_log.cc.
  const uint64_t log_end =
      tx.Query("SELECT number FROM belfry.last_removal FOR SHARE").front().Integer(0);
  WriteReport(tx, {{log_end}, claim.transport_down});
  when_taking_(tx);
  return {LeaseCheckpoint{std::string(taken.front().Text(0)), taken.front().Moment(1)}, log_end};
}

// Keeping the lease.

void PostgresLeaseStore::Renew(const LeaseCheckpoint& last, const LeaseReport& report,
                               OnRenewal done) {
  const auto renew = [this, last, report](Transaction& tx) -> std::optional<LeaseCheckpoint> {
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
    WriteReport(tx, report);
    return LeaseCheckpoint{last.database_identity, renewed.front().Moment(0)};
  };
  database_.Run(TransactionKind::kQuickWrite, renew, std::move(done));
}

// The column `apart` is true while the broker's transport is down.
void PostgresLeaseStore::WriteReport(Transaction& tx, const LeaseReport& report) const {
  const LogProgress& progress = report.progress;
  tx.Query(R"(
      UPDATE belfry.lease SET applied = $2, unfinished = $3, apart = $4
      WHERE holder = $1 AND (applied, unfinished, apart) <> ($2, $3, $4))",
           options_.holder, progress.through,
           std::vector(progress.unfinished.begin(), progress.unfinished.end()),
           report.transport_down);
}

void PostgresLeaseStore::Close(bool held) {
  pool_.Stop();
  if (!held) return;
  const absl::Status status = pool_.RunNow([this](Transaction& tx) {
    tx.Query("DELETE FROM belfry.lease WHERE holder = $1", options_.holder);
  });
  if (!status.ok()) spdlog::warn("the lease is left to run out: {}", Std(status.message()));
}

// Checking the lease.

std::string PostgresLeaseStore::IdentitySql() const {
  return fmt::format(
      "concat_ws('/', (SELECT oid FROM pg_database WHERE datname = current_database()), "
      "'belfry.lease'::regclass::oid, {})",
      shows_timeline_ ? kTimeline : "NULL");
}

bool PostgresLeaseStore::HasReached(Transaction& tx, const LeaseCheckpoint& checkpoint) const {
  const std::string sql = fmt::format(
      "SELECT FROM belfry.lease WHERE holder = $1 AND expires_at >= $2 AND {} = $3", IdentitySql());
  return !tx.Query(sql.c_str(), options_.holder, checkpoint.expires_at,
                   checkpoint.database_identity)
              .empty();
}

void PostgresLeaseStore::Fence(Transaction& tx) const {
  // This lock holds up a takeover until the commit, and no renewal.
  const char* sql = "SELECT FROM belfry.lease WHERE holder = $1 FOR KEY SHARE";
  if (tx.Query(sql, options_.holder).empty()) {
    tx.Fail(absl::UnavailableError(kLeaseTakenOver));
  }
}

}  // namespace belfry
