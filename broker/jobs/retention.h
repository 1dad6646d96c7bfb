#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "belfry/v1/events.pb.h"
#include "broker/cluster/leadership.h"
#include "broker/db/connection_pool.h"
#include "broker/db/transaction_queue.h"
#include "broker/publish/publication_rules.h"
#include "broker/publish/publisher.h"
#include "common/base/clock.h"
#include "common/base/future.h"

namespace belfry {

// The cleanup job. It deletes the notifications that were read long ago, and old idempotency keys,
// in small transactions, and reports on the topic job:notifications_cleanup. A broker makes one run
// at a time. Among joined brokers, only the leader keeps the daily schedule.
class Retention {
 public:
  struct Parts {
    const PublicationRules& rules;
    Publisher& publisher;
    const Leadership& leadership;
    Scheduler& scheduler;
  };

  using Done = std::function<void(const absl::StatusOr<uint32_t>& deleted)>;

  Retention(ConnectionPool& pool, const Parts& parts, uint32_t days)
      : parts_(parts), days_(days), database_(pool, WorkClass::kBatch, 1) {}

  // From now on, runs whenever the database says that a day has passed since the last such run.
  void Schedule();

  // Runs for a backend, with its own number of days, after the runs that are queued.
  void Run(uint32_t days, Done done) { Enqueue({days, "backend", std::move(done)}); }

  uint32_t days() const { return days_; }

 private:
  struct QueuedRun {
    uint32_t days;
    std::string actor;
    Done done;
  };

  void Enqueue(QueuedRun run);
  void RunFirst();
  Future<absl::StatusOr<uint32_t>> CleanUp(uint32_t days, std::string actor);
  void Report(const v1::KnownEvent& event);

  Parts parts_;
  const uint32_t days_;
  std::deque<QueuedRun> runs_;  // The first is under way.
  TransactionQueue database_;
};

}  // namespace belfry
