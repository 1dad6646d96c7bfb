#include "broker/auth/stored_lockouts.h"

#include <fmt/format.h>
#include <memory>

#include "broker/db/transaction_queue.h"
#include "common/base/text.h"

namespace belfry {
namespace {

// Merges the rows of a preceding `WITH added AS (...)` into the table.
constexpr std::string_view kMergeAdded = R"(
    INSERT INTO belfry.cut_offs AS c (user_id, scope, cut_off_at, last_token_at)
    SELECT user_id, scope, max(cut_off_at), max(last_token_at) FROM added GROUP BY 1, 2 ORDER BY 1, 2
    ON CONFLICT (user_id, scope) DO UPDATE SET
      cut_off_at = greatest(c.cut_off_at, excluded.cut_off_at),
      last_token_at = greatest(c.last_token_at, excluded.last_token_at))";

template <typename Item, typename Project>
auto ColumnOf(const std::vector<Item>& items, Project project) {
  std::vector<std::decay_t<std::invoke_result_t<Project, const Item&>>> column;
  column.reserve(items.size());
  for (const Item& item : items) column.push_back(std::invoke(project, item));
  return column;
}

std::vector<CutOffRow> ToCutOffRows(const Rows& rows) {
  std::vector<CutOffRow> converted;
  for (const Rows::Row row : rows) {
    converted.push_back({{std::string(row.Text(0)), std::string(row.Text(1))},
                         {row.Moment(2), row.Moment(3, absl::InfinitePast())}});
  }
  return converted;
}

void CoverPostdatedTokens(Transaction& tx, const std::vector<CutOff*>& cut_offs) {
  const Rows rows =
      tx.Query("SELECT user_id, issued_at FROM belfry.postdated_tokens WHERE user_id = ANY ($1)",
               ColumnOf(cut_offs, &CutOff::user));
  StringMap<absl::Time> latest;
  for (const Rows::Row row : rows) latest.emplace(row.Text(0), row.Moment(1));
  for (CutOff* cut_off : cut_offs) {
    const auto found = latest.find(cut_off->user());
    if (found != latest.end()) ExtendToTokens(*cut_off, found->second);
  }
}

// Each call folds more rows than its caller adds, so the sessions' rows cannot pile up.
void FoldOldSessions(Transaction& tx, size_t limit) {
  static const std::string sql = fmt::format(R"(
      WITH added AS (
        DELETE FROM belfry.cut_offs WHERE ctid = ANY (ARRAY(
          SELECT ctid FROM belfry.cut_offs
          WHERE scope LIKE 'session:%' AND cut_off_at < now() - interval '30 days'
          ORDER BY cut_off_at LIMIT $1 FOR UPDATE SKIP LOCKED))
        RETURNING user_id, '' AS scope, cut_off_at, last_token_at) {})",
                                             kMergeAdded);
  tx.Query(sql.c_str(), limit);
}

void StoreCutOffs(Transaction& tx, const std::vector<CutOff*>& cut_offs) {
  if (cut_offs.empty()) return;
  CoverPostdatedTokens(tx, cut_offs);
  std::vector<CutOffRow> rows;
  for (const CutOff* cut_off : cut_offs) {
    std::ranges::move(RowsOf(*cut_off), std::back_inserter(rows));
  }
  static const std::string sql = fmt::format(R"(
      WITH added(user_id, scope, cut_off_at, last_token_at) AS (
        SELECT * FROM unnest($1::text[], $2::text[], $3::timestamptz[], $4::timestamptz[])) {})",
                                             kMergeAdded);
  tx.Query(sql.c_str(), ColumnOf(rows, [](const auto& row) { return row.key.user; }),
           ColumnOf(rows, [](const auto& row) { return row.key.scope; }),
           ColumnOf(rows, [](const auto& row) { return row.times.moment; }),
           ColumnOf(rows, [](const auto& row) { return row.times.last_token_at; }));
  FoldOldSessions(tx, 2 * rows.size());
}

void StoreCloses(Transaction& tx, const std::vector<const v1::Removal::Closed*>& closes) {
  if (closes.empty()) return;
  // A gateway closes every socket after a minute without a broker, so an hour is ample.
  tx.Query("DELETE FROM belfry.closed_connections WHERE closed_at < now() - interval '1 hour'");
  tx.Query(R"(
      INSERT INTO belfry.closed_connections AS c (connection, removed)
      SELECT connection, bool_or(removed)
      FROM unnest($1::text[], $2::boolean[]) AS _(connection, removed) GROUP BY 1 ORDER BY 1
      ON CONFLICT (connection) DO UPDATE SET removed = c.removed OR excluded.removed)",
           ColumnOf(closes, &v1::Removal::Closed::connection),
           ColumnOf(closes, [](const auto* closed) { return int{closed->removed()}; }));
}

}  // namespace

std::vector<v1::Removal> StoreLockouts(Transaction& tx, std::vector<v1::Removal> lockouts) {
  std::vector<CutOff*> cut_offs;
  std::vector<const v1::Removal::Closed*> closes;
  for (v1::Removal& lockout : lockouts) {
    lockout.has_cut_off() ? cut_offs.push_back(lockout.mutable_cut_off())
                          : closes.push_back(&lockout.closed());
  }
  StoreCutOffs(tx, cut_offs);
  StoreCloses(tx, closes);
  return lockouts;
}

CutOffCache::Reader NewCutOffReader(ConnectionPool& pool) {
  return [queue = TransactionQueue(pool, WorkClass::kUrgent, 1)](
             const std::vector<CutOffKey>& keys, const CutOffCache::OnRows& done) mutable {
    const auto read = [keys](Transaction& tx) {
      // OFFSET 0 keeps the planner to one look into the index for each key.
      return ToCutOffRows(tx.Query(R"(
          SELECT found.* FROM unnest($1::text[], $2::text[]) AS wanted(user_id, scope), LATERAL (
            SELECT user_id, scope, cut_off_at, last_token_at FROM belfry.cut_offs
            WHERE user_id = wanted.user_id AND scope = wanted.scope OFFSET 0) found)",
                                   ColumnOf(keys, &CutOffKey::user),
                                   ColumnOf(keys, &CutOffKey::scope)));
    };
    queue.Run(TransactionKind::kRead, read, done);
  };
}

StoredLockouts::StoredLockouts(Transaction& tx)
    : closed_(tx.Query("SELECT connection, removed FROM belfry.closed_connections")) {
  if (tx.Query("SELECT FROM belfry.cut_offs OFFSET $1 LIMIT 1", kMaxCutOffs).empty()) {
    cut_offs_ = ToCutOffRows(
        tx.Query("SELECT user_id, scope, cut_off_at, last_token_at FROM belfry.cut_offs"));
  }
}

void StoredLockouts::CopyTo(CutOffCache& cut_offs, ClosedSockets& closed) const {
  cut_offs.Restart(cut_offs_);
  for (const Rows::Row row : closed_) {
    if (const std::optional<ConnectionId> id = ConnectionId::Parse(row.Text(0))) {
      closed.KeepClosed(*id, row.Boolean(1) ? v1::REFUSAL_REMOVED : v1::REFUSAL_UNAVAILABLE);
    }
  }
}

}  // namespace belfry
