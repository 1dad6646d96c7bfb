#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "broker/db/connection.h"
#include "common/loop.h"
#include "common/metrics.h"
#include "common/thread_pool.h"

namespace belfry {

enum class TransactionKind : uint8_t {
  kRead,        // One snapshot, and 4 s for a statement.
  kQuickWrite,  // Read committed, as the next two are, and 4 s.
  kWrite,       // 30 s, since it may wait for a long one's locks.
  kLongWrite,   // 10 minutes: its size is the caller's choice.
};

// An open transaction. After its first failure every statement does nothing and gives no rows, and
// the work's result is discarded. So work need not check as it goes.
class Transaction {
 public:
  template <typename... Params>
  Rows Query(const char* sql, const Params&... params) {
    return Execute(sql, std::array<SqlParam, sizeof...(Params)>{ToSql(params)...});
  }

  // Rolls everything back, with `status` as the outcome.
  void Fail(const absl::Status& status) { status_.Update(status); }
  bool ok() const { return status_.ok(); }

  // Runs `effect` on the loop after the commit, before the caller is told. If the commit's answer
  // is lost, it runs once the transaction is known to be over, whichever way it went. So it must be
  // harmless after a rollback.
  void AfterCommit(Loop::Task effect) { effects_.push_back(std::move(effect)); }

 private:
  friend class Database;

  Transaction(DbConnection& connection, Duration limit) : connection_(connection), limit_(limit) {}

  Rows Execute(const char* sql, std::span<const SqlParam> params);

  DbConnection& connection_;
  Duration limit_;
  absl::Status status_;
  std::vector<Loop::Task> effects_;
};

// What the pools of one database share.
struct DatabaseSource {
  DatabaseSource(std::string database_url, Metrics& metrics)
      : url(std::move(database_url)),
        times(metrics, "belfry_broker_database_seconds",
              "Transactions, with their wait for a connection. Polls that find nothing are among "
              "them.") {}

  std::string url;
  Outcomes times;
};

// A pool of connections, each on a thread, used from the loop. It keeps no state in a session, so
// it works through PgBouncer's transaction mode. Connections open when they are first needed.
class Database {
 public:
  static constexpr size_t kMaxWaiting = 10'000;

  Database(DatabaseSource source, Loop& loop, size_t connections)
      : source_(std::move(source)), loop_(loop), pool_(connections) {}

  // Runs `work(Transaction&)` on a thread of the pool, and again if it loses a deadlock. Then calls
  // `done` on the loop, with a Status if the work returns nothing and otherwise with a StatusOr.
  // It is Unavailable if the database is down, or if no connection came free in 5 s.
  template <typename Work, typename Done>
  void Run(TransactionKind kind, Work work, Done done) {
    using Result = std::invoke_result_t<Work, Transaction&>;
    if constexpr (std::is_void_v<Result>) {
      Submit({kind, std::move(work), std::move(done)});
    } else {
      const auto result = std::make_shared<Result>();
      Submit({kind, [result, work = std::move(work)](Transaction& tx) { *result = work(tx); },
              [result, done = std::move(done)](const absl::Status& status) {
                done(status.ok() ? absl::StatusOr<Result>(std::move(*result)) : status);
              }});
    }
  }

  // Opens the connections now, for work that should not wait for that.
  void Warm();

  // These two are for when the loop has stopped.

  // Abandons what is under way, and drops what waits.
  void Stop() { pool_.Stop(); }
  // Runs a write on the calling thread.
  absl::Status RunNow(const std::function<void(Transaction&)>& work);

  // What a failure carries if the server is up and refuses the URL's user or database.
  static bool Refused(const absl::Status& status);

 private:
  struct Job {
    TransactionKind kind;
    std::function<void(Transaction&)> work;
    std::function<void(const absl::Status&)> done;
    Time submitted = Clock::now();
    int64_t lock = 0;  // Held by a write to its end, so that the end can be waited for.
    bool in_doubt = false;
    std::vector<Loop::Task> effects;
  };

  void Submit(Job job);
  absl::Status Perform(DbConnection& connection, Job& job) const;
  absl::Status Begin(DbConnection& connection, const Job& job) const;
  void Finish(const std::shared_ptr<Job>& job, const absl::Status& status);
  void Settle(const std::shared_ptr<Job>& doubted);

  const DatabaseSource source_;
  Loop& loop_;
  size_t unfinished_ = 0;
  ThreadPool<DbConnection> pool_;
};

}  // namespace belfry
