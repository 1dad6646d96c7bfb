#include "broker/cluster/lease/postgres_removal_store.h"

#include <charconv>
#include <utility>

#include "absl/strings/str_replace.h"
#include "common/base/text.h"
#include "google/protobuf/util/json_util.h"

namespace belfry {
namespace {

constexpr int kRowsPerReading = 1000;

}  // namespace

BrokerId BrokerIdOf(std::string_view holder) {
  const std::string digits = absl::StrReplaceAll(Absl(holder), {{"-", ""}}).substr(0, 16);
  BrokerId id = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), id, 16);
  return id;
}

PostgresRemovalStore::PostgresRemovalStore(std::string holder, const PostgresLeaseStore& leases,
                                           ConnectionPool& pool)
    : holder_(std::move(holder)),
      leases_(leases),
      reader_(pool, WorkClass::kUrgent, 1),
      writer_(pool, WorkClass::kUrgent, 2) {}

// Numbers follow the server's clock, so that a rewound database gives none out a second time.
LogRange PostgresRemovalStore::Append(Transaction& tx,
                                      const std::vector<v1::Removal>& removals) const {
  std::vector<std::string> texts;
  for (const v1::Removal& removal : removals) {
    if (!google::protobuf::util::MessageToJsonString(removal, &texts.emplace_back()).ok()) {
      tx.Fail(absl::InternalError("a removal cannot be written as JSON"));
    }
  }
  const Rows logged = tx.Query(R"(
      WITH last AS (
        UPDATE belfry.last_removal SET previous = number,
          number = $3 + greatest(number, (extract(epoch FROM clock_timestamp()) * 1e6)::bigint)
        RETURNING number - $3 AS base, previous)
      INSERT INTO belfry.removals (number, previous, origin, removal)
      SELECT base + place, CASE place WHEN 1 THEN previous ELSE base + place - 1 END, $1, removal
      FROM last, unnest($2::text[]) WITH ORDINALITY AS _(removal, place)
      RETURNING (SELECT base FROM last))",
                               holder_, texts, texts.size());
  const uint64_t base = logged.front().Integer(0);
  return {base + 1, base + texts.size()};
}

void PostgresRemovalStore::Commit(const std::vector<v1::Removal>& removals,
                                  std::function<void(const absl::StatusOr<LogRange>&)> done) {
  writer_.Run(
      TransactionKind::kWrite, [this, removals](Transaction& tx) { return Append(tx, removals); },
      std::move(done));
}

// A broker that has been away for an hour finds its row gone, and takes the lease again.
void PostgresRemovalStore::Prune() {
  const auto prune = [](Transaction& tx) {
    tx.Query("DELETE FROM belfry.lease WHERE expires_at < now() - interval '1 hour'");
    tx.Query("DELETE FROM belfry.removals WHERE number <= (SELECT min(applied) FROM belfry.lease)");
  };
  writer_.Run(TransactionKind::kWrite, prune, [](const absl::Status&) {});
}

void PostgresRemovalStore::Read(const LeaseCheckpoint& checkpoint, uint64_t after,
                                std::function<void(const absl::StatusOr<LogReading>&)> done) {
  reader_.Run(
      TransactionKind::kRead,
      [this, checkpoint, after](Transaction& tx) { return Fetch(tx, checkpoint, after); },
      std::move(done));
}

LogReading PostgresRemovalStore::Fetch(Transaction& tx, const LeaseCheckpoint& checkpoint,
                                       uint64_t after) const {
  if (!leases_.HasReached(tx, checkpoint)) return {.behind_checkpoint = true};
  LogReading reading;
  const Rows holders = tx.Query(R"(
      SELECT number, holder, applied, unfinished
      FROM belfry.last_removal LEFT JOIN belfry.lease ON expires_at >= clock_timestamp()
      ORDER BY apart, held_since, holder)");
  reading.log_end = holders.front().Integer(0);
  for (const Rows::Row row : holders) {
    if (row.IsNull(1)) continue;
    LeaseHolder& holder = reading.holders.emplace_back(LeaseHolder{BrokerIdOf(row.Text(1))});
    holder.progress.through = row.Integer(2);
    for (const int64_t number : row.Integers(3)) holder.progress.unfinished.insert(number);
  }
  if (reading.log_end == after) return reading;

  const Rows rows = tx.Query(R"(
      SELECT number, previous, origin = $1, removal FROM belfry.removals
      WHERE number > $2 ORDER BY number LIMIT $3)",
                             holder_, after, kRowsPerReading);
  for (const Rows::Row row : rows) {
    RemovalEntry& entry = reading.entries.emplace_back();
    entry.number = row.Integer(0);
    entry.previous = row.Integer(1);
    if (!row.Boolean(2)) entry.removals = DecodeRemoval(std::string(row.Text(3)));
  }
  return reading;
}

}  // namespace belfry
