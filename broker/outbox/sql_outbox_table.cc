#include "broker/outbox/sql_outbox_table.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <memory>
#include <utility>

#include "broker/access/fact.h"
#include "broker/access/field_reader.h"
#include "broker/access/removal_kinds.h"
#include "broker/inbox/insert.h"
#include "broker/inbox/notification_draft.h"
#include "common/base/json.h"

namespace belfry {
namespace {

constexpr int kBytesPerBatch = 8 << 20;
// What a row counts for in a step of the pipeline, beyond its body.
constexpr size_t kBytesPerRow = 32;

// The columns that TakeRows selects.
enum Column : uint8_t { kId, kAction, kUser, kTopic, kName, kBody, kEventId, kXmin };

// The row was within the limits when it was accepted, so a lower limit since then does not count.
absl::StatusOr<NotificationDraft> ReadNotification(const Rows::Row& row) {
  FieldReader read;
  NotificationDraft notification{.users = {read.User("user_id", row.Text(kUser))},
                                 .kind = std::string(row.Text(kName)),
                                 .payload = std::string(row.Text(kBody))};
  absl::Status status = read.status().ok() ? CheckJson(notification.payload) : read.status();
  if (!status.ok()) return status;
  return notification;
}

absl::StatusOr<Draft> ReadDraft(const Rows::Row& row, const PublicationRules& rules) {
  Draft draft;
  if (row.Text(kAction) != "publish") {
    draft.removal = ChangeRemoval(
        Fact::Scope(CanonicalId(row.Text(kUser)), CanonicalTopic(row.Text(kTopic))).Gone());
    return draft;
  }
  v1::PublishRequest request;
  request.add_topics(std::string(row.Text(kTopic)));
  request.set_event(std::string(row.Text(kName)));
  request.set_json(std::string(row.Text(kBody)));
  request.set_id(std::string(row.Text(kEventId)));
  if (absl::Status status = rules.Check(request, draft); !status.ok()) return status;
  return draft;
}

}  // namespace

bool SqlOutboxTable::HasBacklog(Transaction& tx) const {
  const char* sql = "SELECT FROM belfry.outbox WHERE notifies = $1 AND error IS NULL LIMIT 1";
  return !tx.Query(sql, notifies_).empty();
}

void SqlOutboxTable::Take(const std::vector<OutboxRow>& finished, size_t limit,
                          std::function<void(Taken)> done) {
  const auto taken = std::make_shared<Taken>();
  database_.Run(
      TransactionKind::kWrite,
      [this, finished, limit, taken](Transaction& tx) {
        DeleteRows(tx, finished);
        *taken = TakeRows(tx, limit);
      },
      [taken, done = std::move(done)](const absl::Status& status) {
        taken->status = status;
        done(std::move(*taken));
      });
}

void SqlOutboxTable::Delete(const std::vector<OutboxRow>& finished, Done done) {
  database_.Run(
      TransactionKind::kQuickWrite, [this, finished](Transaction& tx) { DeleteRows(tx, finished); },
      std::move(done));
}

void SqlOutboxTable::SetAside(int64_t id, const std::string& error, Done done) {
  database_.Run(
      TransactionKind::kWrite, [this, id, error](Transaction& tx) { SetRowAside(tx, id, error); },
      std::move(done));
}

OutboxTable::Taken SqlOutboxTable::TakeRows(Transaction& tx, size_t limit) const {
  const Rows rows = tx.Query(R"(
      SELECT id, action, user_id, topic, name, body, event_id, xmin FROM (
        SELECT *, xmin, sum(octet_length(body)) OVER (
          ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes_before
        FROM belfry.outbox WHERE notifies = $3 AND error IS NULL ORDER BY id LIMIT $1) AS oldest
      WHERE coalesce(bytes_before, 0) < $2)",
                             limit, kBytesPerBatch, notifies_);
  const SqlRules::Snapshot rules = rules_.current();
  Taken taken{.first_id = rows.front().Integer(kId)};
  std::vector<NotificationDraft> notifications;
  std::vector<OutboxRow> notification_rows;
  for (const Rows::Row row : rows) {
    const OutboxRow key{row.Integer(kId), row.Integer(kXmin)};
    absl::Status status;
    if (row.Text(kAction) == "notify") {
      absl::StatusOr<NotificationDraft> notification = ReadNotification(row);
      status = notification.status();
      if (notification.ok()) notifications.push_back(*std::move(notification));
      if (status.ok()) notification_rows.push_back(key);
    } else {
      absl::StatusOr<Draft> draft = ReadDraft(row, *rules);
      status = draft.status();
      if (draft.ok()) {
        taken.items.push_back({key, *std::move(draft), kBytesPerRow + row.Text(kBody).size()});
      }
    }
    if (!status.ok()) SetRowAside(tx, key.id, Std(status.message()));
  }
  if (notifications.empty()) return taken;
  if (DeleteRows(tx, notification_rows) != notification_rows.size()) {
    tx.Fail(absl::AbortedError("somebody else has taken rows of the outbox"));
  }
  pokes_.Received(tx, InsertNotifications(tx, notifications).recipients);
  return taken;
}

size_t SqlOutboxTable::DeleteRows(Transaction& tx, const std::vector<OutboxRow>& rows) const {
  if (rows.empty()) return 0;
  std::vector<int64_t> ids;
  absl::btree_set<int64_t> writers;
  for (const auto [id, xmin] : rows) {
    ids.push_back(id);
    writers.insert(xmin);
  }
  const char* sql = R"(
      DELETE FROM belfry.outbox
      WHERE notifies = $1 AND id = ANY ($2) AND xmin::text::bigint = ANY ($3::bigint[]))";
  return tx.Query(sql, notifies_, ids, std::vector(writers.begin(), writers.end())).affected();
}

void SqlOutboxTable::SetRowAside(Transaction& tx, int64_t id, std::string_view error) const {
  tx.Query("UPDATE belfry.outbox SET error = $3 WHERE notifies = $1 AND id = $2", notifies_, id,
           error);
  tx.AfterCommit([id, quoted = Quoted(error)] {
    spdlog::error("row {} of belfry.outbox is set aside: {}", id, quoted);
  });
}

void EraseWaitingNotifications(Transaction& tx, const std::string& user) {
  tx.Query("DELETE FROM belfry.outbox WHERE action = 'notify' AND user_id = $1", user);
}

}  // namespace belfry
