#include "broker/jobs/retention.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <chrono>

namespace belfry {
namespace {

constexpr const char* kJobName = "notifications_cleanup";
constexpr const char* kSchedule = "schedule";
constexpr int64_t kRowsPerDelete = 2000;

struct Deleted {
  int64_t rows;
  bool more;
};

// Unread rows are never touched, so no count changes and no inbox is locked.
Deleted DeleteSome(Transaction& tx, uint32_t days, bool scheduled) {
  const int64_t rows = tx.Query(R"(
      DELETE FROM belfry.notifications WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM belfry.notifications WHERE read_at < now() - $1 * interval '24 hours'
        ORDER BY read_at LIMIT $2 FOR UPDATE SKIP LOCKED)))",
                                days, kRowsPerDelete)
                           .affected();
  const int64_t keys = tx.Query(R"(
      DELETE FROM belfry.idempotency_keys WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM belfry.idempotency_keys WHERE used_at < now() - interval '24 hours'
        ORDER BY used_at LIMIT $1 FOR UPDATE SKIP LOCKED)))",
                                kRowsPerDelete)
                           .affected();
  const bool more = rows == kRowsPerDelete || keys == kRowsPerDelete;
  if (!more && scheduled) {
    tx.Query(R"(
        INSERT INTO belfry.jobs (name, finished_at) VALUES ($1, now())
        ON CONFLICT (name) DO UPDATE SET finished_at = now())",
             kJobName);
  }
  return {rows, more};
}

v1::KnownEvent RunStarted(const std::string& actor, absl::Time now) {
  v1::KnownEvent event;
  v1::JobRunStarted& started = *event.mutable_job_run_started();
  started.set_name(kJobName);
  started.set_actor(actor);
  *started.mutable_started_at() = ToTimestamp(now);
  return event;
}

v1::KnownEvent RunProgress(uint32_t deleted, bool more) {
  v1::KnownEvent event;
  v1::JobRunProgress& progress = *event.mutable_job_run_progress();
  progress.set_name(kJobName);
  progress.set_step(deleted);
  // Counting ahead would cost about as much as deleting, so the total is 0 until it is known.
  progress.set_total(more ? 0 : deleted);
  progress.set_message(fmt::format("{} notifications deleted", deleted));
  return event;
}

v1::KnownEvent RunEnded(const absl::Status& status, absl::Time now) {
  v1::KnownEvent event;
  v1::JobRunEnded& ended = *event.mutable_job_run_ended();
  ended.set_name(kJobName);
  ended.set_success(status.ok());
  ended.set_reason(std::string(status.message()));
  *ended.mutable_ended_at() = ToTimestamp(now);
  return event;
}

}  // namespace

void Retention::Schedule() {
  if (!parts_.leadership.is_leader())
    return parts_.scheduler.After(std::chrono::seconds(1), [this] { Schedule(); });
  const auto is_due = [](Transaction& tx) {
    return tx
        .Query(R"(
        SELECT FROM belfry.jobs WHERE name = $1 AND finished_at > now() - interval '24 hours')",
               kJobName)
        .empty();
  };
  database_.Run(TransactionKind::kRead, is_due, [this](const absl::StatusOr<bool>& due) {
    const auto look_again = [this](const auto&) {
      parts_.scheduler.After(std::chrono::minutes(1), [this] { Schedule(); });
    };
    due.value_or(false) ? Enqueue({days_, kSchedule, look_again}) : look_again(due);
  });
}

void Retention::Enqueue(QueuedRun run) {
  runs_.push_back(std::move(run));
  if (runs_.size() == 1) RunFirst();
}

void Retention::RunFirst() {
  CleanUp(runs_.front().days, runs_.front().actor).Then([this](const auto& deleted) {
    const Done done = std::move(runs_.front().done);
    runs_.pop_front();
    if (!runs_.empty()) RunFirst();
    done(deleted);
  });
}

Future<absl::StatusOr<uint32_t>> Retention::CleanUp(uint32_t days, std::string actor) {
  Report(RunStarted(actor, parts_.scheduler.now().wall));
  const auto work = [days, scheduled = actor == kSchedule](Transaction& tx) {
    return DeleteSome(tx, days, scheduled);
  };
  uint32_t total = 0;
  for (bool more = true; more;) {
    const absl::StatusOr<Deleted> deleted =
        co_await database_.Transact(TransactionKind::kWrite, work);
    if (!deleted.ok()) {
      Report(RunEnded(deleted.status(), parts_.scheduler.now().wall));
      spdlog::warn("cleanup failed: {}", Std(deleted.status().message()));
      co_return deleted.status();
    }
    total += deleted->rows;
    more = deleted->more;
    Report(RunProgress(total, more));
  }
  Report(RunEnded(absl::OkStatus(), parts_.scheduler.now().wall));
  spdlog::info("cleanup deleted {} notifications", total);
  co_return total;
}

void Retention::Report(const v1::KnownEvent& event) {
  v1::PublishRequest request;
  request.add_topics(std::string("job:") + kJobName);
  *request.mutable_known() = event;
  // It fails only under limits so low that nobody could hold the topic or get the event.
  if (Draft draft; parts_.rules.Check(request, draft).ok()) parts_.publisher.Publish(draft);
}

}  // namespace belfry
