#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "broker/db/connection.h"

namespace belfry {

// A transaction's isolation level, and how long each of its statements may take.
enum class TransactionKind : uint8_t {
  kRead,        // Read-only, on one snapshot, with 4 s.
  kQuickWrite,  // Read committed, with 4 s.
  kWrite,       // Read committed, with 30 s, since it may wait for a long write's locks.
  kLongWrite,   // Read committed, with 10 minutes, since the API's caller chooses its size.
};

Duration StatementLimit(TransactionKind kind);

struct TransactionResult {
  absl::Status status;  // DbConnection explains the codes.
  std::vector<std::function<void()>> effects;
  // Set if the answer to COMMIT was lost. The transaction holds this advisory lock until it is
  // over, so taking the lock waits for its end.
  std::optional<int64_t> in_doubt;
};

// An open transaction. After its first failure every statement does nothing and gives no rows, and
// the work's result is discarded. So the work need not check for errors as it goes.
//
// It keeps no state in the session, so it works through PgBouncer's transaction mode. It never runs
// on a standby, whose data may be old.
class Transaction {
 public:
  using Work = std::function<void(Transaction&)>;
  using Effect = std::function<void()>;

  // Runs `work` and commits, on the calling thread, and again if it loses a deadlock. It opens
  // `connection` to `url` if need be. A `lock_timeout` of zero leaves only the statement's limit.
  static TransactionResult Perform(DbConnection& connection, const std::string& url,
                                   TransactionKind kind, Duration lock_timeout, const Work& work);

  // Runs one statement, with `params` as its $1, $2 and so on.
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
  void AfterCommit(Effect effect) { effects_.push_back(std::move(effect)); }
  bool has_effects() const { return !effects_.empty(); }

 private:
  Transaction(DbConnection& connection, Duration limit) : connection_(connection), limit_(limit) {}

  Rows Execute(const char* sql, std::span<const SqlParam> params);

  DbConnection& connection_;
  Duration limit_;
  absl::Status status_;
  std::vector<Effect> effects_;
};

}  // namespace belfry
