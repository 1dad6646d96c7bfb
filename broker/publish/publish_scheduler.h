#pragma once

#include <deque>
#include <functional>
#include <utility>

#include "absl/status/status.h"

namespace belfry {

// How much one step of a job may do before the job gives up its turn.
class StepBudget {
 public:
  void SpendItem() { ++items_; }
  void SpendBytes(size_t bytes) { bytes_ += bytes; }
  bool spent() const { return items_ >= 256 || bytes_ >= size_t{64} << 10; }

 private:
  size_t items_ = 0;
  size_t bytes_ = 0;
};

// Decides which publisher goes next, and holds them all while a gateway, a watcher or another
// broker is at capacity. Publishers take turns, so a flood from one delays the others by one step,
// and not by its whole backlog.
class PublishScheduler {
 public:
  // Does a little of a job. Returns true when the job is done, or false to be called again.
  using Step = std::function<bool()>;

  struct Hooks {
    // Whether a gateway or a watcher of this broker is at capacity.
    std::function<bool()> congested_here = [] { return false; };
    // Whether another broker is.
    std::function<bool()> congested_elsewhere = [] { return false; };
    // Runs a task after the thread has looked at its input. If this is set, a backlog is worked off
    // 2 ms at a time, so that it holds up nothing else.
    std::function<void(std::function<void()>)> yield;
  };

  static constexpr size_t kMaxWaitingBytes = size_t{64} << 20;

  explicit PublishScheduler(Hooks hooks) : hooks_(std::move(hooks)) {}

  // Whether a publication should wait. A long step checks this as it goes.
  bool blocked() const { return hooks_.congested_here() || hooks_.congested_elsewhere(); }
  // The same for a publication from another broker. It ignores other brokers, or two of them could
  // wait for each other.
  bool blocked_here() const { return hooks_.congested_here(); }

  // Queues a job, which may run before this returns. `bytes` is the memory that it holds while it
  // waits. Fails with ResourceExhausted, having run nothing, if too much is waiting. A caller that
  // bounds its own jobs passes 0 and is never refused.
  absl::Status Submit(size_t bytes, Step step);

  // Queues a job that delivers other brokers' publications. Such jobs get every second turn.
  void SubmitFromPeers(Step step);

  // Call whenever the congestion may have ended.
  void Resume();

 private:
  struct QueuedJob {
    size_t bytes;
    Step step;
  };

  Hooks hooks_;
  std::deque<QueuedJob> local_jobs_;
  std::deque<QueuedJob> peer_jobs_;
  bool peers_turn_ = false;
  size_t waiting_bytes_ = 0;
  bool running_ = false;  // Also while it has yielded.
};

}  // namespace belfry
