#include "broker/db/migrate.h"

#include <fmt/format.h>
#include <array>

#include "common/base/json.h"
#include "common/runtime/process.h"

namespace belfry {
namespace {

// The files in migrations/. The first is version 1.
constexpr auto kMigrations = std::to_array<const char*>({
#include "migrations.inc"
});

// A broker that has this schema or an older one must not serve beside one of this release.
constexpr size_t kLastIncompatibleVersion = 7;

}  // namespace

void Migrate(Transaction& tx) {
  const Rows encoding = tx.Query("SHOW server_encoding");
  if (encoding.front().Text(0) != "UTF8") {
    tx.Fail(absl::FailedPreconditionError(
        fmt::format("the database's encoding is {}, not UTF8", encoding.front().Text(0))));
  }
  tx.Query("SELECT pg_advisory_xact_lock(hashtext('belfry'), hashtext('migrate'))");
  // IF NOT EXISTS would need the right to create schemas even where an operator has made this one.
  if (tx.Query("SELECT FROM pg_namespace WHERE nspname = 'belfry'").empty()) {
    tx.Query("CREATE SCHEMA belfry");
  }
  tx.Query(R"(
      CREATE TABLE IF NOT EXISTS belfry.migrations (
        version integer PRIMARY KEY,
        applied_at timestamptz NOT NULL DEFAULT now()))");
  const size_t applied = tx.Query("SELECT max(version) FROM belfry.migrations").front().Integer(0);
  if (applied > kMigrations.size()) {
    tx.Fail(absl::FailedPreconditionError(
        fmt::format("the schema is at version {}, newer than the {} that Belfry {} knows", applied,
                    kMigrations.size(), Version())));
  }
  if (applied > 0 && applied <= kLastIncompatibleVersion) {
    // The lock keeps a lease that has run out from being renewed meanwhile.
    const Rows live = tx.Query(R"(
        LOCK belfry.lease IN EXCLUSIVE MODE;
        SELECT holder_name FROM belfry.lease WHERE expires_at >= clock_timestamp())");
    if (!live.empty()) {
      tx.Fail(absl::UnavailableError(
          fmt::format("the broker {}, of an older release, holds this database's lease; stop every "
                      "old broker, and this one will migrate the schema",
                      Quoted(live.front().Text(0)))));
    }
  }
  for (size_t next = applied; next < kMigrations.size(); ++next) {
    tx.Query(kMigrations.at(next));
    tx.Query("INSERT INTO belfry.migrations (version) VALUES ($1)", next + 1);
  }
}

}  // namespace belfry
