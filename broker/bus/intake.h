#pragma once

#include <deque>
#include <functional>
#include <utility>

#include "absl/status/status.h"

namespace belfry {

// Where publishers wait while a gateway is at capacity. They take turns, so a flood from one of
// them slows the others by a step, not by its whole backlog.
class Intake {
 public:
  // Publishes a little. Returns true when the job is done, or false to be called again.
  using Step = std::function<bool()>;

  static constexpr size_t kMaxWaitingBytes = size_t{128} << 20;

  explicit Intake(std::function<bool()> congested) : congested_(std::move(congested)) {}

  // Whether a publication should wait. A long step checks this as it goes.
  bool blocked() const { return congested_(); }

  // Runs the job as far as the links allow, at once if they have room. `bytes` is what it holds
  // while it waits. Fails with ResourceExhausted, having run nothing, if too much is waiting. A
  // caller that bounds its own jobs passes 0 and is never refused.
  absl::Status Submit(size_t bytes, Step step);

  // Call whenever the links may have gained room.
  void Resume();

 private:
  struct Job {
    size_t bytes;
    Step step;
  };

  std::function<bool()> congested_;
  std::deque<Job> jobs_;
  size_t waiting_bytes_ = 0;
  bool running_ = false;
};

}  // namespace belfry
