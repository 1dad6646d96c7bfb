#include "broker/inbox/inbox.h"

#include <fmt/format.h>
#include <algorithm>

#include "broker/access/field_reader.h"
#include "broker/inbox/notification_id.h"
#include "broker/inbox/store.h"

namespace belfry {
namespace {

constexpr uint32_t kDefaultLimit = 50;
constexpr uint32_t kMaxLimit = 500;
// With the rest of its 500 rows, a page fits the 4 MiB that a gRPC client takes.
constexpr int64_t kMaxPageBytes = 3 << 20;
constexpr int64_t kRowsPerSweep = 5000;

struct PageQuery {
  std::string user;
  bool unread;
  std::optional<absl::Time> after;
  std::optional<absl::Time> before;
  int64_t limit;
};

int64_t ReadUnreadCount(Transaction& tx, const std::string& user) {
  return tx.Query("SELECT unread FROM belfry.inboxes WHERE user_id = $1", user).front().Integer(0);
}

// Returns the time of the newest row that the user has been given.
absl::Time LockInbox(Transaction& tx, const std::string& user) {
  return tx.Query("SELECT last_created_at FROM belfry.inboxes WHERE user_id = $1 FOR UPDATE", user)
      .front()
      .Moment(0, absl::UnixEpoch());
}

v1::ListResponse ReadPage(Transaction& tx, const PageQuery& query) {
  v1::ListResponse page;
  page.set_unread_count(ReadUnreadCount(tx, query.user));
  // Knowing when to stop spares a walk over the index entries of rows that were read lately.
  const int64_t wanted =
      query.unread ? std::min<int64_t>(query.limit + 1, page.unread_count()) : query.limit + 1;
  if (wanted == 0) return page;
  const bool forward = query.after && !query.before;
  const std::string sql =
      fmt::format(R"(
      SELECT id, kind, created_at, read_at,
        CASE WHEN row_number() OVER so_far = 1 OR sum(octet_length(payload)) OVER so_far <= $5
          THEN payload END
      FROM belfry.notifications
      WHERE user_id = $1 {0}
        AND created_at > coalesce($2::timestamptz, '-infinity')
        AND created_at < coalesce($3::timestamptz, 'infinity')
      WINDOW so_far AS (ORDER BY created_at {1} ROWS UNBOUNDED PRECEDING)
      ORDER BY created_at {1} LIMIT $4)",
                  query.unread ? "AND read_at IS NULL" : "", forward ? "ASC" : "DESC");
  const Rows rows =
      tx.Query(sql.c_str(), query.user, query.after, query.before, wanted, kMaxPageBytes);
  for (const Rows::Row row : rows) {
    if (page.items_size() == query.limit || row.IsNull(4)) break;
    v1::Notification& item = *page.add_items();
    item.set_id(std::string(row.Text(0)));
    item.set_kind(std::string(row.Text(1)));
    *item.mutable_created_at() = ToTimestamp(row.Moment(2));
    if (!row.IsNull(3)) *item.mutable_read_at() = ToTimestamp(row.Moment(3));
    item.set_payload(std::string(row.Text(4)));
  }
  page.set_has_more(rows.size() > page.items_size());
  if (forward)
    std::reverse(page.mutable_items()->pointer_begin(), page.mutable_items()->pointer_end());
  return page;
}

}  // namespace

struct Inbox::Sweep {
  // Takes the user, two bounds and a limit. Returns how many rows it changed, how many of them were
  // unread, and the newest of their times.
  const char* sql;
  std::string user;
  bool erases = false;
  absl::Time after = absl::UnixEpoch();
  absl::Time until = absl::InfiniteFuture();  // Later rows came during the sweep, and are left.
  uint32_t changed = 0;
  bool finished = false;
};

void Inbox::List(const v1::ListRequest& request, const Done<v1::ListResponse>& done) {
  FieldReader read(bus_.rules.topics);
  PageQuery query{
      .user = read.User("user", request.user()),
      .unread = request.unread(),
      .limit = request.limit() == 0 ? kDefaultLimit : std::min(request.limit(), kMaxLimit)};
  if (request.has_after()) query.after = read.Moment("after", request.after());
  // Stored times are whole microseconds, and finer digits are cut off on the way there.
  if (request.has_before()) {
    query.before = read.Moment("before", request.before()) + absl::Nanoseconds(999);
  }
  if (!read.status().ok()) return done(read.status());
  reads_.Run(
      TransactionKind::kRead, [query](Transaction& tx) { return ReadPage(tx, query); }, done);
}

void Inbox::CountUnread(const v1::UserRequest& request, const Done<v1::CountUnreadResponse>& done) {
  FieldReader read(bus_.rules.topics);
  const auto count = [user = read.User("user", request.user())](Transaction& tx) {
    v1::CountUnreadResponse response;
    response.set_unread_count(ReadUnreadCount(tx, user));
    return response;
  };
  read.status().ok() ? reads_.Run(TransactionKind::kRead, count, done) : done(read.status());
}

void Inbox::MarkRead(const v1::NotificationRequest& request,
                     const Done<v1::NotificationResponse>& done) {
  EditOne(R"(
      UPDATE belfry.notifications SET read_at = clock_timestamp()
      WHERE user_id = $1 AND created_at = $2 AND id = $3 AND read_at IS NULL
      RETURNING true)",
          request, done);
}

void Inbox::Delete(const v1::NotificationRequest& request,
                   const Done<v1::NotificationResponse>& done) {
  EditOne(R"(
      DELETE FROM belfry.notifications WHERE user_id = $1 AND created_at = $2 AND id = $3
      RETURNING read_at IS NULL)",
          request, done);
}

void Inbox::EditOne(const char* sql, const v1::NotificationRequest& request,
                    const Done<v1::NotificationResponse>& done) {
  FieldReader read(bus_.rules.topics);
  const std::string user = read.User("user", request.user());
  if (!IsUuid(request.id())) read.Reject("id", "must be a UUID");
  if (!read.status().ok()) return done(read.status());
  const auto edit = [this, sql, user, id = request.id()](Transaction& tx) {
    LockInbox(tx, user);
    const Rows changed = tx.Query(sql, user, CreatedAt(id), id);
    if (!changed.empty()) NoteChange(tx, user, changed.front().Boolean(0) ? 1 : 0);
    return v1::NotificationResponse();
  };
  edits_.Run(TransactionKind::kWrite, edit, done);
}

void Inbox::MarkAllRead(const v1::UserRequest& request, const Done<v1::MarkAllReadResponse>& done) {
  constexpr const char* kMark = R"(
      WITH changed AS (
        UPDATE belfry.notifications SET read_at = statement_timestamp()
        WHERE ctid = ANY (ARRAY(
          SELECT ctid FROM belfry.notifications
          WHERE user_id = $1 AND read_at IS NULL AND created_at > $2 AND created_at <= $3
          ORDER BY created_at LIMIT $4))
        RETURNING created_at)
      SELECT count(*), count(*), max(created_at) FROM changed)";
  FieldReader read(bus_.rules.topics);
  const Sweep sweep{kMark, read.User("user", request.user())};
  if (!read.status().ok()) return done(read.status());
  Continue(sweep, [done](const absl::StatusOr<uint32_t>& marked) {
    if (!marked.ok()) return done(marked.status());
    v1::MarkAllReadResponse response;
    response.set_marked(*marked);
    done(response);
  });
}

void Inbox::Erase(const std::string& user, const Done<uint32_t>& done) {
  constexpr const char* kDelete = R"(
      WITH changed AS (
        DELETE FROM belfry.notifications
        WHERE ctid = ANY (ARRAY(
          SELECT ctid FROM belfry.notifications
          WHERE user_id = $1 AND created_at > $2 AND created_at <= $3
          ORDER BY created_at LIMIT $4 FOR UPDATE))
        RETURNING created_at, read_at)
      SELECT count(*), count(*) FILTER (WHERE read_at IS NULL), max(created_at) FROM changed)";
  Continue({kDelete, user, /*erases=*/true}, done);
}

void Inbox::Continue(const Sweep& sweep, const Done<uint32_t>& done) {
  const auto step = [this, sweep](Transaction& tx) {
    Sweep next = sweep;
    next.until = std::min(sweep.until, LockInbox(tx, sweep.user));
    const Rows totals = tx.Query(sweep.sql, sweep.user, sweep.after, next.until, kRowsPerSweep);
    const int64_t changed = totals.front().Integer(0);
    if (changed > 0) NoteChange(tx, sweep.user, totals.front().Integer(1));
    next.changed += changed;
    next.after = totals.front().Moment(2);
    next.finished = changed < kRowsPerSweep;
    if (next.finished && sweep.erases) {
      tx.Query("DELETE FROM belfry.inboxes WHERE user_id = $1 AND last_created_at <= $2",
               sweep.user, next.until);
    }
    return next;
  };
  edits_.Run(TransactionKind::kWrite, step, [this, done](const absl::StatusOr<Sweep>& next) {
    if (!next.ok()) return done(next.status());
    next->finished ? done(next->changed) : Continue(*next, done);
  });
}

void Inbox::NoteChange(Transaction& tx, const std::string& user, int64_t fewer_unread) {
  if (fewer_unread > 0) {
    tx.Query("UPDATE belfry.inboxes SET unread = unread - $2 WHERE user_id = $1", user,
             fewer_unread);
  }
  tx.AfterCommit([this, user] { Poke(bus_, user, "notifications_changed"); });
}

}  // namespace belfry
