#include "broker/inbox/inboxes.h"

#include <algorithm>

namespace belfry {
namespace {

constexpr int64_t kRowsPerSweep = 5000;

// Returns the created_at of the newest row that the user has been given.
absl::Time LockInbox(Transaction& tx, const std::string& user) {
  return tx.Query("SELECT last_created_at FROM belfry.inboxes WHERE user_id = $1 FOR UPDATE", user)
      .front()
      .Moment(0, absl::UnixEpoch());
}

// How far a sweep has got.
struct SweepCursor {
  absl::Time after = absl::UnixEpoch();
  absl::Time until = absl::InfiniteFuture();
  uint32_t changed = 0;
  bool finished = false;
};

}  // namespace

Future<absl::Status> Inboxes::Edit(const std::string& user,
                                   const std::function<Change(Transaction&)>& edit) {
  return edits_.Transact(TransactionKind::kWrite, [this, user, edit](Transaction& tx) {
    LockInbox(tx, user);
    Record(tx, user, edit(tx));
  });
}

Future<absl::StatusOr<uint32_t>> Inboxes::Erase(const std::string& user) {
  constexpr const char* kDelete = R"(
      WITH changed AS (
        DELETE FROM belfry.notifications
        WHERE ctid = ANY (ARRAY(
          SELECT ctid FROM belfry.notifications
          WHERE user_id = $1 AND created_at > $2 AND created_at <= $3
          ORDER BY created_at LIMIT $4 FOR UPDATE))
        RETURNING created_at, read_at)
      SELECT count(*), -count(*) FILTER (WHERE read_at IS NULL), max(created_at) FROM changed)";
  return Sweep(user, kDelete, /*drops_inbox=*/true);
}

Future<absl::StatusOr<uint32_t>> Inboxes::Sweep(std::string user, const char* sql,
                                                bool drops_inbox) {
  SweepCursor cursor;
  while (!cursor.finished) {
    const auto step = [this, user, sql, drops_inbox, cursor](Transaction& tx) {
      const absl::Time until = std::min(cursor.until, LockInbox(tx, user));
      const Rows totals = tx.Query(sql, user, cursor.after, until, kRowsPerSweep);
      const Change change{totals.front().Integer(0), totals.front().Integer(1)};
      Record(tx, user, change);
      const bool finished = change.rows < kRowsPerSweep;
      if (finished && drops_inbox) {
        tx.Query("DELETE FROM belfry.inboxes WHERE user_id = $1 AND last_created_at <= $2", user,
                 until);
      }
      return SweepCursor{totals.front().Moment(2), until,
                         cursor.changed + static_cast<uint32_t>(change.rows), finished};
    };
    const absl::StatusOr<SweepCursor> next =
        co_await edits_.Transact(TransactionKind::kWrite, step);
    if (!next.ok()) co_return next.status();
    cursor = *next;
  }
  co_return cursor.changed;
}

void Inboxes::Record(Transaction& tx, const std::string& user, const Change& change) {
  if (change.unread_delta != 0) {
    tx.Query("UPDATE belfry.inboxes SET unread = unread + $2 WHERE user_id = $1", user,
             change.unread_delta);
  }
  if (change.rows > 0) pokes_.Changed(tx, user);
}

}  // namespace belfry
