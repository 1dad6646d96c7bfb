#include "broker/jobs/retention.h"

#include <spdlog/spdlog.h>
#include <utility>

namespace belfry {
namespace {

constexpr const char* kName = "notifications_cleanup";
constexpr const char* kSchedule = "schedule";
constexpr int64_t kRowsPerBatch = 2000;

struct Batch {
  int64_t deleted;
  bool more;
};

// Unread rows are never touched, so no count changes and no inbox is locked.
Batch DeleteSome(Transaction& tx, uint32_t days, bool scheduled) {
  const int64_t rows = tx.Query(R"(
      DELETE FROM belfry.notifications WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM belfry.notifications WHERE read_at < now() - $1 * interval '24 hours'
        ORDER BY read_at LIMIT $2 FOR UPDATE SKIP LOCKED)))",
                                days, kRowsPerBatch)
                           .affected();
  const int64_t keys = tx.Query(R"(
      DELETE FROM belfry.idempotency_keys WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM belfry.idempotency_keys WHERE used_at < now() - interval '24 hours'
        ORDER BY used_at LIMIT $1 FOR UPDATE SKIP LOCKED)))",
                                kRowsPerBatch)
                           .affected();
  const bool more = rows == kRowsPerBatch || keys == kRowsPerBatch;
  if (!more && scheduled) {
    tx.Query(R"(
        INSERT INTO belfry.jobs (name, finished_at) VALUES ($1, now())
        ON CONFLICT (name) DO UPDATE SET finished_at = now())",
             kName);
  }
  return {rows, more};
}

}  // namespace

void Retention::Schedule() {
  if (!bus_.replicator.leads()) return loop_.After(std::chrono::seconds(1), [this] { Schedule(); });
  const auto is_due = [](Transaction& tx) {
    return tx
        .Query(R"(
        SELECT FROM belfry.jobs WHERE name = $1 AND finished_at > now() - interval '24 hours')",
               kName)
        .empty();
  };
  database_.Run(TransactionKind::kRead, is_due, [this](const absl::StatusOr<bool>& due) {
    const auto look_again = [this](const auto&) {
      loop_.After(std::chrono::minutes(1), [this] { Schedule(); });
    };
    due.value_or(false) ? Enqueue({days_, kSchedule, look_again}) : look_again(due);
  });
}

void Retention::Enqueue(Job job) {
  jobs_.push_back(std::move(job));
  if (jobs_.size() == 1) Begin();
}

void Retention::Begin() {
  v1::KnownEvent event;
  v1::JobRunStarted& started = *event.mutable_job_run_started();
  started.set_name(kName);
  started.set_actor(jobs_.front().actor);
  *started.mutable_started_at() = ToTimestamp(loop_.now().wall);
  Report(event);
  Step();
}

void Retention::Step() {
  const auto work = [days = jobs_.front().days, scheduled = jobs_.front().actor == kSchedule](
                        Transaction& tx) { return DeleteSome(tx, days, scheduled); };
  database_.Run(TransactionKind::kWrite, work, [this](const absl::StatusOr<Batch>& batch) {
    if (!batch.ok()) return End(batch.status());
    const uint32_t deleted = jobs_.front().deleted += batch->deleted;
    v1::KnownEvent event;
    v1::JobRunProgress& progress = *event.mutable_job_run_progress();
    progress.set_name(kName);
    progress.set_step(deleted);
    // Counting ahead would cost about as much as deleting, so the total is 0 until it is known.
    progress.set_total(batch->more ? 0 : deleted);
    progress.set_message(fmt::format("{} notifications deleted", deleted));
    Report(event);
    batch->more ? Step() : End(absl::OkStatus());
  });
}

void Retention::End(const absl::Status& status) {
  const Job job = std::move(jobs_.front());
  jobs_.pop_front();
  v1::KnownEvent event;
  v1::JobRunEnded& ended = *event.mutable_job_run_ended();
  ended.set_name(kName);
  ended.set_success(status.ok());
  ended.set_reason(std::string(status.message()));
  *ended.mutable_ended_at() = ToTimestamp(loop_.now().wall);
  Report(event);
  status.ok() ? spdlog::info("cleanup deleted {} notifications", job.deleted)
              : spdlog::warn("cleanup failed: {}", ended.reason());
  if (!jobs_.empty()) Begin();
  job.done(status.ok() ? absl::StatusOr<uint32_t>(job.deleted) : status);
}

void Retention::Report(const v1::KnownEvent& event) {
  v1::PublishRequest request;
  request.add_topics(std::string("job:") + kName);
  *request.mutable_known() = event;
  // It fails only under limits so low that nobody could hold the topic or get the event.
  if (Draft draft; bus_.rules.Check(request, draft).ok()) bus_.publisher.Send(draft);
}

}  // namespace belfry
