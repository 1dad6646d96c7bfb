#include "broker/db/connection.h"

#include <fmt/format.h>
#include <libpq-fe.h>
#include <poll.h>
#include <algorithm>
#include <array>
#include <utility>

#include "common/text.h"

namespace belfry {
namespace {

std::string_view FirstLine(std::string_view text) { return text.substr(0, text.find('\n')); }

std::string_view Field(const PGresult* result, int name) {
  const char* text = PQresultErrorField(result, name);
  return text == nullptr ? "" : text;
}

absl::Status Unavailable(std::string_view why) {
  return absl::UnavailableError(fmt::format("the database is unavailable: {}", FirstLine(why)));
}

// Only the primary message is passed on, since the detail may quote users' data.
absl::Status ToStatus(const PGresult* result) {
  const std::string_view state = Field(result, PG_DIAG_SQLSTATE);
  const std::string_view message = Field(result, PG_DIAG_MESSAGE_PRIMARY);
  if (state.empty()) return Unavailable(PQresultErrorMessage(result));
  if (state.starts_with("40")) return absl::AbortedError(Absl(message));
  // Connections, read-only servers, resources, locks, shutdowns and timeouts, and I/O.
  constexpr auto kPassing =
      std::to_array<std::string_view>({"08", "25", "53", "55P03", "57", "58"});
  if (std::ranges::any_of(kPassing, [&](auto prefix) { return state.starts_with(prefix); })) {
    return Unavailable(message);
  }
  return absl::InternalError(fmt::format("the database refused a statement: {}", message));
}

}  // namespace

absl::Status CheckDatabaseUrl(const std::string& url) {
  const std::unique_ptr<PQconninfoOption, void (*)(PQconninfoOption*)> options(
      PQconninfoParse(url.c_str(), nullptr), PQconninfoFree);
  bool sound = options != nullptr;
  for (const auto* option = options.get(); sound && option->keyword != nullptr; ++option) {
    // An unescaped @ or / spills the password into these, and libpq's errors would quote it.
    const std::string_view name = option->keyword;
    const std::string_view value = option->val == nullptr ? "" : option->val;
    if (name == "host" || name == "dbname") sound = value.find('@') == std::string_view::npos;
    if (name == "port") sound = value.find_first_not_of("0123456789,") == std::string_view::npos;
  }
  if (sound) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "not a URL such as postgres://user:password@host:5432/name; in a password, write @ as %40, "
      "/ as %2F and % as %25");
}

DbConnection::DbConnection(std::stop_token stop)
    : stop_(std::move(stop)), connection_(nullptr, PQfinish) {}

absl::Status DbConnection::Open(const std::string& url) {
  // The URL overrides what stands before it, and not what follows.
  const std::array<const char*, 7> keys{"connect_timeout",  "keepalives_idle",
                                        "tcp_user_timeout", "fallback_application_name",
                                        "dbname",           "client_encoding"};
  const std::array<const char*, 7> values{"3", "30", "10000", "belfry", url.c_str(), "UTF8"};
  const auto connect = [&] {
    connection_.reset(PQconnectdbParams(keys.data(), values.data(), /*expand_dbname=*/1));
    return PQstatus(connection_.get()) == CONNECTION_OK;
  };
  const Time start = Clock::now();
  if (!connect()) {
    // A ping tells a refusal from an outage. The server may have come up since the first try.
    const bool timed_out = Clock::now() - start > std::chrono::seconds(1);
    if (timed_out || PQpingParams(keys.data(), values.data(), 1) != PQPING_OK) {
      return Close(PQerrorMessage(connection_.get()));
    }
    if (!connect()) {
      return absl::PermissionDeniedError(Close(PQerrorMessage(connection_.get())).message());
    }
  }
  PQsetnonblocking(connection_.get(), 1);
  PQsetNoticeProcessor(connection_.get(), [](void*, const char*) {}, nullptr);
  return absl::OkStatus();
}

absl::StatusOr<Rows> DbConnection::Execute(const char* sql, std::span<const SqlParam> params,
                                           Duration limit) {
  if (!Send(sql, params)) return Close(PQerrorMessage(connection_.get()));
  const Time deadline = Clock::now() + limit;
  absl::StatusOr<Rows> outcome = Rows();
  while (true) {
    if (absl::Status status = AwaitResult(deadline); !status.ok()) return status;
    const std::shared_ptr<PGresult> result(PQgetResult(connection_.get()), PQclear);
    if (!result) return outcome;
    const bool failed = PQresultStatus(result.get()) == PGRES_FATAL_ERROR;
    outcome = failed ? ToStatus(result.get()) : absl::StatusOr<Rows>(Rows(result));
    if (absl::IsUnavailable(outcome.status())) {
      connection_.reset();
      return outcome;
    }
  }
}

bool DbConnection::Send(const char* sql, std::span<const SqlParam> params) {
  if (params.empty()) return PQsendQuery(connection_.get(), sql) != 0;
  std::vector<const char*> values;
  for (const SqlParam& param : params) values.push_back(param ? param->c_str() : nullptr);
  // Unnamed, which is the only kind of statement that PgBouncer's transaction mode allows.
  return PQsendQueryParams(connection_.get(), sql, static_cast<int>(values.size()), nullptr,
                           values.data(), nullptr, nullptr, /*resultFormat=*/0) != 0;
}

// The server's own timeouts are no help when it is frozen or unreachable.
absl::Status DbConnection::AwaitResult(Time deadline) {
  constexpr int kPollMilliseconds = 100;
  PGconn* connection = connection_.get();
  while (true) {
    const int unsent = PQflush(connection);
    if (unsent < 0) return Close(PQerrorMessage(connection));
    if (PQisBusy(connection) == 0) return absl::OkStatus();
    if (stop_.stop_requested() || Clock::now() >= deadline) return Close("no answer in time");
    pollfd wanted{PQsocket(connection), static_cast<short>(unsent > 0 ? POLLIN | POLLOUT : POLLIN)};
    if (poll(&wanted, 1, kPollMilliseconds) > 0 && PQconsumeInput(connection) == 0) {
      return Close(PQerrorMessage(connection));
    }
  }
}

absl::Status DbConnection::Close(std::string_view why) {
  absl::Status status = Unavailable(why);
  connection_.reset();
  return status;
}

}  // namespace belfry
