#include "broker/inbox/verbs.h"

#include <fmt/format.h>
#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "belfry/v1/inbox.pb.h"
#include "broker/access/field_reader.h"
#include "broker/inbox/notification_id.h"

namespace belfry {
namespace {

constexpr uint32_t kDefaultLimit = 50;
constexpr uint32_t kMaxLimit = 500;
// With the rest of its 500 rows, a page fits the 4 MiB that a gRPC client takes.
constexpr int64_t kMaxPageBytes = 3 << 20;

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

Future<absl::StatusOr<v1::ListResponse>> List(Inboxes& inboxes, const v1::ListRequest& request) {
  FieldReader read;
  PageQuery query{
      .user = read.User("user", request.user()),
      .unread = request.unread(),
      .limit = request.limit() == 0 ? kDefaultLimit : std::min(request.limit(), kMaxLimit)};
  if (request.has_after()) query.after = read.Moment("after", request.after());
  // Stored times are whole microseconds, and finer digits are cut off on the way there.
  if (request.has_before()) {
    query.before = read.Moment("before", request.before()) + absl::Nanoseconds(999);
  }
  if (!read.status().ok()) co_return read.status();
  const auto read_page = [query](Transaction& tx) { return ReadPage(tx, query); };
  co_return co_await inboxes.Read(read_page);
}

Future<absl::StatusOr<v1::CountUnreadResponse>> CountUnread(Inboxes& inboxes,
                                                            const v1::UserRequest& request) {
  FieldReader read;
  const auto count = [user = read.User("user", request.user())](Transaction& tx) {
    v1::CountUnreadResponse response;
    response.set_unread_count(ReadUnreadCount(tx, user));
    return response;
  };
  if (!read.status().ok()) co_return read.status();
  co_return co_await inboxes.Read(count);
}

using RowEdited = Future<absl::StatusOr<v1::NotificationResponse>>;

// `sql` takes the user, the row's created_at and its id. For a row that it changes, it returns the
// change in the unread count: -1, 0 or 1.
RowEdited EditRow(Inboxes& inboxes, const v1::NotificationRequest& request, const char* sql) {
  FieldReader read;
  const std::string user = read.User("user", request.user());
  if (!IsUuid(request.id())) read.Reject("id", "must be a UUID");
  if (!read.status().ok()) co_return read.status();
  const auto edit = [sql, user, id = request.id()](Transaction& tx) {
    const Rows changed = tx.Query(sql, user, CreatedAt(id), id);
    return Inboxes::Change{changed.size(), changed.front().Integer(0)};
  };
  const absl::Status status = co_await inboxes.Edit(user, edit);
  if (!status.ok()) co_return status;
  co_return v1::NotificationResponse();
}

RowEdited MarkRead(Inboxes& inboxes, const v1::NotificationRequest& request) {
  return EditRow(inboxes, request, R"(
      UPDATE belfry.notifications SET read_at = clock_timestamp()
      WHERE user_id = $1 AND created_at = $2 AND id = $3 AND read_at IS NULL
      RETURNING -1)");
}

RowEdited Delete(Inboxes& inboxes, const v1::NotificationRequest& request) {
  return EditRow(inboxes, request, R"(
      DELETE FROM belfry.notifications WHERE user_id = $1 AND created_at = $2 AND id = $3
      RETURNING CASE WHEN read_at IS NULL THEN -1 ELSE 0 END)");
}

Future<absl::StatusOr<v1::MarkAllReadResponse>> MarkAllRead(Inboxes& inboxes,
                                                            const v1::UserRequest& request) {
  constexpr const char* kMark = R"(
      WITH changed AS (
        UPDATE belfry.notifications SET read_at = statement_timestamp()
        WHERE ctid = ANY (ARRAY(
          SELECT ctid FROM belfry.notifications
          WHERE user_id = $1 AND read_at IS NULL AND created_at > $2 AND created_at <= $3
          ORDER BY created_at LIMIT $4))
        RETURNING created_at)
      SELECT count(*), -count(*), max(created_at) FROM changed)";
  FieldReader read;
  const std::string user = read.User("user", request.user());
  if (!read.status().ok()) co_return read.status();
  const absl::StatusOr<uint32_t> marked = co_await inboxes.Sweep(user, kMark);
  if (!marked.ok()) co_return marked.status();
  v1::MarkAllReadResponse response;
  response.set_marked(*marked);
  co_return response;
}

template <typename Request, typename Response>
InboxVerb::Answer RunTyped(Future<absl::StatusOr<Response>> (*verb)(Inboxes&, const Request&),
                           Inboxes& inboxes, const InboxVerb::Message& request) {
  absl::StatusOr<Response> response = co_await verb(inboxes, static_cast<const Request&>(request));
  if (!response.ok()) co_return response.status();
  co_return std::make_unique<Response>(*std::move(response));
}

// Lets a function with typed messages stand in the table.
template <auto Verb>
InboxVerb::Answer Untyped(Inboxes& inboxes, const InboxVerb::Message& request) {
  return RunTyped(Verb, inboxes, request);
}

constexpr auto kVerbs = std::to_array<InboxVerb>({
    {"List", v1::InboxCall::kList, Untyped<List>},
    {"CountUnread", v1::InboxCall::kCountUnread, Untyped<CountUnread>},
    {"MarkRead", v1::InboxCall::kMarkRead, Untyped<MarkRead>},
    {"Delete", v1::InboxCall::kRemove, Untyped<Delete>},
    {"MarkAllRead", v1::InboxCall::kMarkAllRead, Untyped<MarkAllRead>},
});

}  // namespace

std::span<const InboxVerb> InboxVerbs() { return kVerbs; }

}  // namespace belfry
