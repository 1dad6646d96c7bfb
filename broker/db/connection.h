#pragma once

#include <memory>
#include <span>
#include <stop_token>
#include <string>

#include "absl/status/statusor.h"
#include "broker/db/sql.h"
#include "common/clock.h"

struct pg_conn;

namespace belfry {

// Fails, quoting nothing, unless libpq can read `url` as it was meant.
absl::Status CheckDatabaseUrl(const std::string& url);

// One connection to PostgreSQL, whose calls block but always end. A tool for a ThreadPool.
//
// An error is Unavailable if waiting may cure it, and the connection is then closed. It is Aborted
// if the transaction lost a race and can be run again at once, and otherwise Internal.
class DbConnection {
 public:
  explicit DbConnection(std::stop_token stop);

  // Fails with PermissionDenied if the server is up and refuses the URL's user or database.
  absl::Status Open(const std::string& url);
  bool open() const { return connection_ != nullptr; }

  // Without parameters, `sql` may be several statements. The last gives the result.
  absl::StatusOr<Rows> Execute(const char* sql, std::span<const SqlParam> params, Duration limit);

 private:
  bool Send(const char* sql, std::span<const SqlParam> params);
  absl::Status AwaitResult(Time deadline);
  absl::Status Close(std::string_view why);

  std::stop_token stop_;
  std::unique_ptr<pg_conn, void (*)(pg_conn*)> connection_;
};

}  // namespace belfry
