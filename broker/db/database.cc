#include "broker/db/database.h"

#include <spdlog/spdlog.h>

#include "absl/random/random.h"
#include "absl/strings/cord.h"
#include "common/link_terms.h"
#include "common/text.h"

namespace belfry {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

// For a statement that has nothing to do. It is how a frozen server is noticed early.
constexpr seconds kBeginLimit{3};
constexpr int kMaxAttempts = 5;
constexpr const char* kRefusedMark = "belfry/refused";

milliseconds StatementLimit(TransactionKind kind) {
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

// Whatever the server's defaults are, these hold. A frozen broker lets go of its locks, times have
// one spelling, and a commit is on disk when it returns. Every statement here is meant to walk an
// index and stop early, and stale statistics must not talk the planner out of that.
std::string BeginStatement(TransactionKind kind, int64_t lock) {
  const bool read = kind == TransactionKind::kRead;
  return fmt::format(
      "BEGIN ISOLATION LEVEL {}; SET LOCAL statement_timeout = {};"
      "SET LOCAL idle_in_transaction_session_timeout = 5000;"
      "SET LOCAL DateStyle = ISO; SET LOCAL TimeZone = UTC; "
      "SET LOCAL jit = off; SET LOCAL enable_sort = off; SET LOCAL enable_bitmapscan = off;{}",
      read ? "REPEATABLE READ READ ONLY" : "READ COMMITTED", StatementLimit(kind).count(),
      read ? ""
           : fmt::format("SELECT pg_advisory_xact_lock({}),"
                         "  CASE current_setting('synchronous_commit') WHEN 'off'"
                         "  THEN set_config('synchronous_commit', 'on', true) END",
                         lock));
}

}  // namespace

Rows Transaction::Execute(const char* sql, std::span<const SqlParam> params) {
  if (!ok()) return {};
  // A little later than the server's own timeout, whose message is better.
  absl::StatusOr<Rows> rows = connection_.Execute(sql, params, limit_ + milliseconds(500));
  Fail(rows.status());
  return std::move(rows).value_or(Rows());
}

bool Database::Refused(const absl::Status& status) {
  return status.GetPayload(kRefusedMark).has_value();
}

void Database::Submit(Job job) {
  if (unfinished_ >= kMaxWaiting) {
    return job.done(absl::UnavailableError("too many calls are waiting for the database"));
  }
  ++unfinished_;
  // The job goes back to the loop whole, so that what it has captured is destroyed there.
  pool_.Post(
      [this, held = std::make_shared<Job>(std::move(job))](DbConnection& connection) mutable {
        const absl::Status status =
            Clock::now() - held->submitted < kAnswerTime
                ? Perform(connection, *held)
                : absl::UnavailableError(
                      "the database is unavailable: no connection came free in time");
        loop_.Post([this, finished = std::move(held), status] { Finish(finished, status); });
      });
}

void Database::Warm() {
  for (size_t i = 0; i < pool_.size(); ++i) {
    Run(TransactionKind::kRead, [](Transaction&) {}, [](const absl::Status&) {});
  }
}

absl::Status Database::RunNow(const std::function<void(Transaction&)>& work) {
  DbConnection connection({});
  Job job{TransactionKind::kQuickWrite, work};
  return Perform(connection, job);
}

absl::Status Database::Perform(DbConnection& connection, Job& job) const {
  thread_local absl::BitGen random;
  job.lock = absl::Uniform<int64_t>(random, 0, std::numeric_limits<int64_t>::max());
  for (int attempt = 1;; ++attempt) {
    Transaction tx(connection, StatementLimit(job.kind));
    tx.Fail(Begin(connection, job));
    if (tx.ok()) job.work(tx);
    if (tx.ok()) {
      tx.Query("COMMIT");
      job.in_doubt = !connection.open();
      if (tx.ok() || job.in_doubt) job.effects = std::move(tx.effects_);
    } else if (connection.open()) {
      connection.Execute("ROLLBACK", {}, kBeginLimit).IgnoreError();
    }
    if (!absl::IsAborted(tx.status_) || attempt == kMaxAttempts) return tx.status_;
  }
}

absl::Status Database::Begin(DbConnection& connection, const Job& job) const {
  const std::string sql = BeginStatement(job.kind, job.lock);
  if (connection.open()) {
    // It may have died while it was idle. Nothing has been done yet, so a new one can take over.
    const Time start = Clock::now();
    absl::Status status = connection.Execute(sql.c_str(), {}, kBeginLimit).status();
    if (connection.open() || Clock::now() - start >= kBeginLimit) return status;
  }
  const absl::Status opened = connection.Open(source_.url);
  if (opened.ok()) return connection.Execute(sql.c_str(), {}, kBeginLimit).status();
  absl::Status status = absl::UnavailableError(opened.message());
  if (absl::IsPermissionDenied(opened)) status.SetPayload(kRefusedMark, absl::Cord());
  return status;
}

void Database::Finish(const std::shared_ptr<Job>& job, const absl::Status& status) {
  --unfinished_;
  // A refusal, such as that of a cycle, is the database at work.
  source_.times.Observe(!absl::IsUnavailable(status) && !absl::IsInternal(status), job->submitted);
  if (absl::IsInternal(status)) spdlog::error("{}", Std(status.message()));
  if (!job->in_doubt) {
    for (const Loop::Task& effect : job->effects) effect();
  } else if (!job->effects.empty()) {
    Settle(job);
  }
  job->done(status);
}

void Database::Settle(const std::shared_ptr<Job>& doubted) {
  Run(
      TransactionKind::kRead,
      [lock = doubted->lock](Transaction& tx) {
        tx.Query("SELECT pg_advisory_xact_lock($1)", lock);
      },
      [this, doubted](const absl::Status& status) {
        if (!status.ok())
          return loop_.After(milliseconds(250), [this, doubted] { Settle(doubted); });
        for (const Loop::Task& effect : doubted->effects) effect();
      });
}

}  // namespace belfry
