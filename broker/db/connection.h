#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "broker/db/sql.h"
#include "common/base/clock.h"

struct pg_conn;

namespace belfry {

// Fails if libpq cannot parse `url`, or would take part of its password for a host or a name.
// The error quotes no part of a password.
absl::Status CheckDatabaseUrl(const std::string& url);

// The cause of an Unavailable error, for the causes that a caller handles specially.
enum class DbFault : uint8_t {
  kOther,
  kRefused,      // The server is up, and refuses the URL's user or database.
  kServerFull,   // The server, or its pooler, has no connection to spare.
  kLockTimeout,  // Another transaction holds a lock.
};

// Makes an Unavailable error, from which FaultOf reads `fault` back.
absl::Status DatabaseUnavailable(std::string_view why, DbFault fault = DbFault::kOther);
DbFault FaultOf(const absl::Status& status);

// One connection to PostgreSQL, which belongs to one thread. Its calls block, for a limited time.
//
// An error is Unavailable if waiting may cure it, and the connection is then closed, except after a
// lock timeout. It is Aborted if the transaction lost a race and can be run again at once, and
// otherwise Internal.
class DbConnection {
 public:
  // A request to `stop` cuts short the wait for a statement.
  explicit DbConnection(std::stop_token stop);

  // If `url` names several hosts, this connects to the one that is not a standby.
  absl::Status Open(const std::string& url);
  bool open() const { return connection_ != nullptr; }
  // Closes the connection, and returns an Unavailable error for the caller to pass on.
  absl::Status Close(std::string_view why, DbFault fault = DbFault::kOther);

  // Without parameters, `sql` may be several statements. The last one gives the result.
  absl::StatusOr<Rows> Execute(const char* sql, std::span<const SqlParam> params, Duration limit);

 private:
  bool Send(const char* sql, std::span<const SqlParam> params);
  absl::Status AwaitResult(Time deadline);

  std::stop_token stop_;
  std::unique_ptr<pg_conn, void (*)(pg_conn*)> connection_;
};

}  // namespace belfry
