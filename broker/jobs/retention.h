#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <string>

#include "broker/wiring/bus.h"
#include "broker/db/database.h"

namespace belfry {

// Deletes the notifications that were read long ago, and old idempotency keys, in small batches.
// It reports on job:notifications_cleanup. A broker makes one run at a time, and of joined brokers
// only the leader keeps the schedule.
class Retention {
 public:
  using Done = std::function<void(const absl::StatusOr<uint32_t>& deleted)>;

  Retention(ConnectionPool& pool, Loop& loop, Bus& bus, uint32_t days)
      : loop_(loop), bus_(bus), days_(days), database_(pool, WorkClass::kBatch, 1) {}

  // From now on, runs whenever the database says that a day has passed since the last such run.
  void Schedule();

  void Run(uint32_t days, Done done) { Enqueue({days, "backend", std::move(done)}); }

  uint32_t days() const { return days_; }

 private:
  struct Job {
    uint32_t days;
    std::string actor;
    Done done;
    uint32_t deleted = 0;
  };

  void Enqueue(Job job);
  void Begin();
  void Step();
  void End(const absl::Status& status);
  void Report(const v1::KnownEvent& event);

  Loop& loop_;
  Bus& bus_;
  const uint32_t days_;
  std::deque<Job> jobs_;  // The first is running.
  Database database_;
};

}  // namespace belfry
