#include "broker/outbox/outbox.h"

#include <spdlog/spdlog.h>
#include <utility>

#include "broker/access/field_reader.h"
#include "broker/access/removals.h"
#include "broker/inbox/store.h"
#include "common/base/json.h"

namespace belfry {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kPollEvery{30};
constexpr milliseconds kRetryEvery{200};
// What was committed while no broker ran waits this long, for gateways to bring their sockets back.
constexpr milliseconds kRelinkTime{1500};
constexpr int kRowsPerBatch = 2000;
constexpr int kBytesPerBatch = 8 << 20;

}  // namespace

void Outbox::StoreRules(Transaction& tx, const PublicationRules& rules) {
  tx.Query("DELETE FROM belfry.topic_forms; DELETE FROM belfry.limits");
  for (const auto& [prefix, pattern, max_bytes, gate] : rules.topics.Patterns()) {
    tx.Query("INSERT INTO belfry.topic_forms VALUES ($1, $2, $3, $4)", prefix, pattern, max_bytes,
             gate == Gate::kResource);
  }
  tx.Query("INSERT INTO belfry.limits VALUES ($1, $2, $3, $4, $5)", rules.max_event_bytes,
           kMaxJsonDepth, PublicationRules::kMaxNameBytes, kMaxUserIdBytes,
           fmt::format("^{}$", kUserIdPattern));
}

void Outbox::Prepare(Transaction& tx) {
  const bool backlog =
      !tx.Query("SELECT FROM belfry.outbox WHERE notifies = $1 AND error IS NULL LIMIT 1",
                notifies_)
           .empty();
  tx.AfterCommit([this, backlog] {
    if (std::exchange(started_, true)) return;
    loop_.After(backlog ? kRelinkTime : kPollEvery, [this] { Poll(); });
  });
}

void Outbox::Poll() {
  if (draining_ || !bus_.replicator.leads()) return Rest();
  database_.Run(TransactionKind::kWrite, std::bind_front(&Outbox::Take, this),
                [this](absl::StatusOr<Taken> taken) {
                  if (!taken.ok()) return OnFailure(taken.status());
                  finished_.clear();
                  if (!std::exchange(first_error_, {}).empty() || taken->rows == 0) limit_ = 0;
                  if (taken->rows == 0) return loop_.After(kPollEvery, [this] { Poll(); });
                  orders_ = std::move(taken->orders);
                  Resume();
                });
}

void Outbox::Rest() {
  const auto wait = [this](const absl::Status& deleted) {
    if (deleted.ok()) finished_.clear();
    draining_ ? draining_.reset() : loop_.After(kPollEvery, [this] { Poll(); });
  };
  if (finished_.empty()) return wait(absl::OkStatus());
  database_.Run(
      TransactionKind::kQuickWrite, [this](Transaction& tx) { Delete(tx, finished_); }, wait);
}

Outbox::Taken Outbox::Take(Transaction& tx) {
  if (!finished_.empty()) Delete(tx, finished_);
  if (!first_error_.empty()) {
    SetAside(tx, first_id_, first_error_);
    return {};
  }
  const Rows rows = tx.Query(R"(
      SELECT id, action, user_id, topic, name, body, event_id, xmin FROM (
        SELECT *, xmin, sum(octet_length(body)) OVER (
          ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes_before
        FROM belfry.outbox WHERE notifies = $3 AND error IS NULL ORDER BY id LIMIT $1) AS oldest
      WHERE coalesce(bytes_before, 0) < $2)",
                             limit_ == 0 ? kRowsPerBatch : limit_, kBytesPerBatch, notifies_);
  first_id_ = rows.front().Integer(0);
  Taken taken{.rows = rows.size()};
  std::vector<Notice> notices;
  std::vector<RowKey> notice_rows;
  for (const Rows::Row row : rows) {
    const auto text = [&](int column) { return std::string(row.Text(column)); };
    Order order{{row.Integer(0), row.Integer(7)}};
    FieldReader read(bus_.rules.topics);
    absl::Status status;
    if (row.Text(1) == "notify") {
      // It was within the limits when it was accepted, so a lower one since then does not count.
      Notice notice{.users = {read.User("user_id", text(2))}, .kind = text(4), .payload = text(5)};
      status = read.status().ok() ? CheckJson(notice.payload) : read.status();
      if (status.ok()) {
        notices.push_back(std::move(notice));
        notice_rows.push_back(order.row);
        continue;
      }
    } else if (row.Text(1) == "publish") {
      v1::PublishRequest request;
      request.add_topics(text(3));
      request.set_event(text(4));
      request.set_json(text(5));
      request.set_id(text(6));
      status = bus_.rules.Check(request, order.draft.emplace());
    } else {
      order.change = Fact::Scope(CanonicalId(text(2)), CanonicalTopic(text(3))).Gone();
    }
    status.ok() ? taken.orders.push_back(std::move(order))
                : SetAside(tx, order.row.id, Std(status.message()));
  }
  if (notices.empty()) return taken;
  if (Delete(tx, notice_rows) != notice_rows.size()) {
    tx.Fail(absl::AbortedError("somebody else has taken rows of the outbox"));
  }
  Store(tx, notices, bus_);
  return taken;
}

void Outbox::SetAside(Transaction& tx, int64_t id, std::string_view error) const {
  tx.Query("UPDATE belfry.outbox SET error = $3 WHERE notifies = $1 AND id = $2", notifies_, id,
           error);
  tx.AfterCommit([id, quoted = Quoted(error)] {
    spdlog::error("row {} of belfry.outbox is set aside: {}", id, quoted);
  });
}

size_t Outbox::Delete(Transaction& tx, const std::vector<RowKey>& rows) const {
  std::vector<int64_t> ids;
  absl::btree_set<int64_t> writers;
  for (const auto [id, xmin] : rows) {
    ids.push_back(id);
    writers.insert(xmin);
  }
  return tx
      .Query(R"(
      DELETE FROM belfry.outbox
      WHERE notifies = $1 AND id = ANY ($2) AND xmin::text::bigint = ANY ($3::bigint[]))",
             notifies_, ids, std::vector(writers.begin(), writers.end()))
      .affected();
}

// If the database refuses a row, the batch is halved until that row is alone.
void Outbox::OnFailure(const absl::Status& status) {
  const bool blame_row = absl::IsInternal(status) && first_id_ != 0 && first_error_.empty();
  if (blame_row && limit_ == 1) first_error_ = std::string(status.message());
  if (blame_row) limit_ = std::max(1, (limit_ == 0 ? kRowsPerBatch : limit_) / 2);
  loop_.After(blame_row ? milliseconds(1) : kRetryEvery, [this] { Poll(); });
}

void Outbox::SpreadRemovals() {
  AwaitRemovals(bus_, removals_, [this](const absl::Status& status) {
    if (!status.ok()) return loop_.After(kRetryEvery, [this] { SpreadRemovals(); });
    removals_.clear();
    Resume();
  });
}

void Outbox::Resume() {
  bus_.intake.Submit(/*bytes=*/0, [this] { return CarryOut(); }).IgnoreError();
}

bool Outbox::CarryOut() {
  for (; !orders_.empty(); orders_.pop_front()) {
    auto& [row, draft, change] = orders_.front();
    const bool removes = !draft || !draft->affected.empty();
    if (!removes && !removals_.empty()) break;
    if (bus_.intake.blocked()) return false;
    if (removes) removals_.push_back(draft ? RemovalOf(*draft) : RemovalOf(change));
    if (removes && draft) bus_.evictor.Obey(removals_.back().evicted());
    if (draft) bus_.publisher.Send(*draft);
    finished_.push_back(row);
  }
  if (!removals_.empty()) {
    SpreadRemovals();
  } else {
    // Deferred, so that the links are written before the rows are deleted.
    loop_.Defer([this] { Poll(); });
  }
  return true;
}

}  // namespace belfry
