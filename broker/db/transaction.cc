#include "broker/db/transaction.h"

#include <fmt/format.h>

#include "absl/random/random.h"

namespace belfry {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

// BEGIN and ROLLBACK have little to do, so a short limit on them finds a frozen server early.
constexpr seconds kBeginLimit{3};
constexpr int kMaxAttempts = 5;

// Whatever the server's defaults are, these hold. A frozen broker lets go of its locks, times have
// one spelling, and a commit is on disk when it returns. Every statement here is meant to walk an
// index and stop early, and stale statistics must not talk the planner out of that.
//
// The result's first column says whether the server is a standby. Each transaction must ask, since
// a pooler can change the server behind a connection.
std::string BeginStatement(TransactionKind kind, Duration lock_timeout, int64_t lock) {
  const bool read = kind == TransactionKind::kRead;
  return fmt::format(
      "BEGIN ISOLATION LEVEL {}; SET LOCAL statement_timeout = {}; SET LOCAL lock_timeout = {};"
      "SET LOCAL idle_in_transaction_session_timeout = 5000;"
      "SET LOCAL DateStyle = ISO; SET LOCAL TimeZone = UTC; "
      "SET LOCAL jit = off; SET LOCAL enable_sort = off; SET LOCAL enable_bitmapscan = off;"
      "SELECT pg_is_in_recovery(){}",
      read ? "REPEATABLE READ READ ONLY" : "READ COMMITTED", StatementLimit(kind) / milliseconds(1),
      lock_timeout / milliseconds(1),
      read ? ""
           : fmt::format(", pg_advisory_xact_lock({}),"
                         "  CASE current_setting('synchronous_commit') WHEN 'off'"
                         "  THEN set_config('synchronous_commit', 'on', true) END",
                         lock));
}

absl::Status BeginOnPrimary(DbConnection& connection, const std::string& sql) {
  const absl::StatusOr<Rows> begun = connection.Execute(sql.c_str(), {}, kBeginLimit);
  if (!begun.ok() || !begun->front().Boolean(0)) return begun.status();
  return connection.Close("DATABASE_URL leads to a standby, and only the primary is used");
}

absl::Status Begin(DbConnection& connection, const std::string& url, const std::string& sql) {
  if (connection.open()) {
    // It may have died while it was idle. Nothing has been done yet, so a new one can take over.
    const Time start = Clock::now();
    absl::Status status = BeginOnPrimary(connection, sql);
    if (connection.open() || Clock::now() - start >= kBeginLimit) return status;
  }
  const absl::Status opened = connection.Open(url);
  return opened.ok() ? BeginOnPrimary(connection, sql) : opened;
}

}  // namespace

Duration StatementLimit(TransactionKind kind) {
  switch (kind) {
    case TransactionKind::kRead:
    case TransactionKind::kQuickWrite:
      return seconds(4);
    case TransactionKind::kWrite:
      return seconds(30);
    case TransactionKind::kLongWrite:
      break;
  }
  return seconds(600);
}

TransactionResult Transaction::Perform(DbConnection& connection, const std::string& url,
                                       TransactionKind kind, Duration lock_timeout,
                                       const Work& work) {
  thread_local absl::BitGen random;
  const auto lock = absl::Uniform<int64_t>(random, 0, std::numeric_limits<int64_t>::max());
  for (int attempt = 1;; ++attempt) {
    Transaction tx(connection, StatementLimit(kind));
    tx.Fail(Begin(connection, url, BeginStatement(kind, lock_timeout, lock)));
    if (tx.ok()) work(tx);
    if (tx.ok()) {
      tx.Query("COMMIT");
      if (!connection.open()) return {tx.status_, std::move(tx.effects_), lock};
      if (tx.ok()) return {tx.status_, std::move(tx.effects_)};
    } else if (connection.open()) {
      connection.Execute("ROLLBACK", {}, kBeginLimit).IgnoreError();
    }
    if (!absl::IsAborted(tx.status_) || attempt == kMaxAttempts) return {tx.status_};
  }
}

Rows Transaction::Execute(const char* sql, std::span<const SqlParam> params) {
  if (!ok()) return {};
  // A little later than the server's own timeout, whose message is better.
  absl::StatusOr<Rows> rows = connection_.Execute(sql, params, limit_ + milliseconds(500));
  Fail(rows.status());
  return std::move(rows).value_or(Rows());
}

}  // namespace belfry
