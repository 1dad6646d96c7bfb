#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <stop_token>
#include <string>

#include "absl/status/statusor.h"
#include "broker/db/sql.h"
#include "common/base/clock.h"

struct pg_conn;

namespace belfry {

// Fails unless libpq can read `url` as it was meant. The error quotes no part of a password.
absl::Status CheckDatabaseUrl(const std::string& url);

// Why the database is Unavailable, where a caller can do better than to wait.
enum class DbFault : uint8_t {
  kOther,
  kRefused,      // The server is up, and refuses the URL's user or database.
  kServerFull,   // The server, or its pooler, has no connection to spare.
  kLockTimeout,  // Another transaction holds a lock.
};

absl::Status DatabaseUnavailable(std::string_view why, DbFault fault = DbFault::kOther);
DbFault FaultOf(const absl::Status& status);

// One connection to PostgreSQL, whose calls block but always end. A tool for a ThreadPool.
//
// An error is Unavailable if waiting may cure it, and the connection is then closed, except after a
// lock timeout. It is Aborted if the transaction lost a race and can be run again at once, and
// otherwise Internal.
class DbConnection {
 public:
  explicit DbConnection(std::stop_token stop);

  // Of several hosts in `url`, it takes the one that is not a standby.
  absl::Status Open(const std::string& url);
  bool open() const { return connection_ != nullptr; }
  // Returns the error for the caller to pass on.
  absl::Status Close(std::string_view why, DbFault fault = DbFault::kOther);

  // Without parameters, `sql` may be several statements. The last gives the result.
  absl::StatusOr<Rows> Execute(const char* sql, std::span<const SqlParam> params, Duration limit);

 private:
  bool Send(const char* sql, std::span<const SqlParam> params);
  absl::Status AwaitResult(Time deadline);

  std::stop_token stop_;
  std::unique_ptr<pg_conn, void (*)(pg_conn*)> connection_;
};

}  // namespace belfry
