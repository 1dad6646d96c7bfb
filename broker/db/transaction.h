#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "broker/db/connection.h"

namespace belfry {

enum class TransactionKind : uint8_t {
  kRead,        // One snapshot, and 4 s for a statement.
  kQuickWrite,  // Read committed, as the next two are, and 4 s.
  kWrite,       // 30 s, since it may wait for a long one's locks.
  kLongWrite,   // 10 minutes: its size is the caller's choice.
};

Duration StatementLimit(TransactionKind kind);

// An open transaction. After its first failure every statement does nothing and gives no rows, and
// the work's result is discarded. So work need not check as it goes.
//
// It keeps no state in the session, so it works through PgBouncer's transaction mode. It never runs
// on a standby, whose data may be old.
class Transaction {
 public:
  using Work = std::function<void(Transaction&)>;
  using Effect = std::function<void()>;

  struct Outcome {
    absl::Status status;  // With the codes of DbConnection.
    std::vector<Effect> effects;
    // Set if the commit's answer was lost. The transaction holds this advisory lock until it is
    // over, so its end can be waited for.
    std::optional<int64_t> in_doubt;
  };

  // Runs `work` and commits, on the calling thread, and again if it loses a deadlock. It opens
  // `connection` to `url` if need be. A `lock_timeout` of zero leaves only the statement's limit.
  static Outcome Perform(DbConnection& connection, const std::string& url, TransactionKind kind,
                         Duration lock_timeout, const Work& work);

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
