#include "broker/db/connection.h"

#include <fmt/format.h>
#include <libpq-fe.h>
#include <poll.h>
#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/cord.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/base/json.h"
#include "common/base/text.h"

namespace belfry {
namespace {

constexpr const char* kFaultPayload = "belfry/database-fault";

std::string_view Field(const PGresult* result, int name) {
  const char* text = PQresultErrorField(result, name);
  return text == nullptr ? "" : text;
}

// Only the primary message is passed on, since the detail may quote users' data.
absl::Status ToStatus(const PGresult* result) {
  const std::string_view state = Field(result, PG_DIAG_SQLSTATE);
  const std::string_view message = Field(result, PG_DIAG_MESSAGE_PRIMARY);
  if (state.empty()) return DatabaseUnavailable(PQresultErrorMessage(result));
  if (state.starts_with("40")) return absl::AbortedError(Absl(message));
  if (state == "55P03") return DatabaseUnavailable(message, DbFault::kLockTimeout);
  // Connections, read-only servers, resources, shutdowns and timeouts, and I/O.
  constexpr auto kPassing = std::to_array<std::string_view>({"08", "25", "53", "57", "58"});
  if (std::ranges::any_of(kPassing, [&](auto prefix) { return state.starts_with(prefix); })) {
    return DatabaseUnavailable(message);
  }
  return absl::InternalError(fmt::format("the database refused a statement: {}", message));
}

// What a server that is up meant by turning a connection away. `error` is libpq's, at the verbosity
// that includes the SQLSTATE. Poolers use one code for everything, so their words must do.
DbFault JudgeRefusal(std::string_view error) {
  const auto says = [&](std::initializer_list<absl::string_view> phrases) {
    return std::ranges::any_of(phrases,
                               [&](auto phrase) { return absl::StrContains(Absl(error), phrase); });
  };
  if (says({" 53300: ", "no more connections allowed", "max clients", "Max client"})) {
    return DbFault::kServerFull;
  }
  return says({" 57P03: ", "in hot standby mode"}) ? DbFault::kOther : DbFault::kRefused;
}

using ConnectionOptions = std::unique_ptr<PQconninfoOption, void (*)(PQconninfoOption*)>;

ConnectionOptions ParseUrl(const std::string& url) {
  return {PQconninfoParse(url.c_str(), nullptr), PQconninfoFree};
}

bool IsSound(const std::string& url) {
  const ConnectionOptions options = ParseUrl(url);
  bool sound = options != nullptr;
  for (const auto* option = options.get(); sound && option->keyword != nullptr; ++option) {
    // An unescaped @ or / spills the password into these, and libpq's errors would quote it.
    const std::string_view name = option->keyword;
    const std::string_view value = option->val == nullptr ? "" : option->val;
    if (name == "host" || name == "dbname") sound = value.find('@') == std::string_view::npos;
    if (name == "port") sound = value.find_first_not_of("0123456789,") == std::string_view::npos;
  }
  return sound;
}

}  // namespace

absl::Status DatabaseUnavailable(std::string_view why, DbFault fault) {
  // libpq gives a line for each host, and indents its hints.
  const auto is_cause = [](absl::string_view line) { return !line.empty() && line[0] != '\t'; };
  absl::Status status =
      absl::UnavailableError("the database is unavailable: " +
                             absl::StrJoin(absl::StrSplit(Absl(why), '\n', is_cause), "; "));
  if (fault != DbFault::kOther) {
    status.SetPayload(kFaultPayload, absl::Cord(Absl(std::string(1, static_cast<char>(fault)))));
  }
  return status;
}

DbFault FaultOf(const absl::Status& status) {
  const auto payload = status.GetPayload(kFaultPayload);
  return payload ? static_cast<DbFault>((*payload)[0]) : DbFault::kOther;
}

absl::Status CheckDatabaseUrl(const std::string& url) {
  if (IsSound(url)) return absl::OkStatus();
  // What follows a ? is part of a password if an @ is still to come.
  if (const size_t query = url.find('?'); query != std::string::npos &&
                                          url.find('@', query) == std::string::npos &&
                                          IsSound(url.substr(0, query))) {
    for (const absl::string_view parameter : absl::StrSplit(url.substr(query + 1), '&')) {
      const std::string name(parameter.substr(0, parameter.find('=')));
      if (name == "password") break;  // What follows may be the rest of it.
      if (ParseUrl("postgres://?" + std::string(parameter))) continue;
      return absl::InvalidArgumentError(fmt::format(
          "libpq does not take the parameter {} as it is written; remove it", Quoted(name)));
    }
  }
  return absl::InvalidArgumentError(
      "not a URL such as postgres://user:password@host:5432/name; in a password, write @ as %40, "
      "/ as %2F and % as %25");
}

DbConnection::DbConnection(std::stop_token stop)
    : stop_(std::move(stop)), connection_(nullptr, PQfinish) {}

absl::Status DbConnection::Open(const std::string& url) {
  // The URL overrides what stands before it, and not what follows.
  const std::array<const char*, 8> keys{
      "connect_timeout", "keepalives_idle", "tcp_user_timeout",    "fallback_application_name",
      "dbname",          "client_encoding", "target_session_attrs"};
  const std::array<const char*, 8> values{"3",         "30",   "10000",  "belfry",
                                          url.c_str(), "UTF8", "primary"};
  const auto connected = [&] { return PQstatus(connection_.get()) == CONNECTION_OK; };
  const Time start = Clock::now();
  connection_.reset(PQconnectdbParams(keys.data(), values.data(), /*expand_dbname=*/1));
  if (!connected()) {
    const std::string error = PQerrorMessage(connection_.get());
    // A ping tells a refusal from an outage. The server may have come up since the first try.
    const bool timed_out = Clock::now() - start > std::chrono::seconds(1);
    if (timed_out || PQpingParams(keys.data(), values.data(), 1) != PQPING_OK) return Close(error);
    PQsetErrorVerbosity(connection_.get(), PQERRORS_VERBOSE);
    PQreset(connection_.get());
    if (!connected()) return Close(error, JudgeRefusal(PQerrorMessage(connection_.get())));
    PQsetErrorVerbosity(connection_.get(), PQERRORS_DEFAULT);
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
    if (absl::IsUnavailable(outcome.status()) &&
        FaultOf(outcome.status()) != DbFault::kLockTimeout) {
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

absl::Status DbConnection::Close(std::string_view why, DbFault fault) {
  absl::Status status = DatabaseUnavailable(why, fault);
  connection_.reset();
  return status;
}

}  // namespace belfry
