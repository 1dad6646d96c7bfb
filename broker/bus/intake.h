#pragma once

#include <deque>
#include <functional>

#include "absl/status/status.h"
#include "broker/bus/downlinks.h"

namespace belfry {

// Where publishers wait while a gateway is at capacity. They take turns, so a flood from one of
// them slows the others by a step, not by its whole backlog.
class Intake {
 public:
  // Publishes a little. Returns true when the job is done, or false to be called again.
  using Step = std::function<bool()>;

  static constexpr size_t kMaxWaitingBytes = size_t{128} << 20;

  explicit Intake(const Downlinks& downlinks) : downlinks_(downlinks) {}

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

  const Downlinks& downlinks_;
  std::deque<Job> jobs_;
  size_t waiting_bytes_ = 0;
  bool running_ = false;
};

}  // namespace belfry
