#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace belfry {

// Detects event loops that are stuck. Each tick posts a probe to every loop, and a loop counts as
// stuck once it has run no probe for ten ticks. The watchdog counts ticks and reads no clock, so a
// freeze of the whole process is not blamed on any loop. Not thread-safe.
class Watchdog {
 public:
  static constexpr std::chrono::seconds kTick{1};
  static constexpr int kStuckTicks = 10;

  // Queues a task on the loop's thread. The task may outlive the watchdog.
  using Post = std::function<void(std::function<void()>)>;

  // Starts watching a loop. `name`, such as "worker 2", appears in the log and in the error of
  // Health.
  void Watch(std::string name, Post post);

  // Probes every loop. Call it kTick after the last call, and never make up for calls that were
  // missed.
  void Tick();

  // Fails if any loop is stuck, with a message that names each such loop.
  absl::Status Health() const;

 private:
  struct Watched {
    std::string name;
    Post post;
    // Set by a probe, on the loop's thread.
    std::shared_ptr<std::atomic<bool>> answered = std::make_shared<std::atomic<bool>>(true);
    int silent_ticks = 0;

    bool stuck() const { return silent_ticks >= kStuckTicks; }
  };

  std::vector<Watched> loops_;
};

}  // namespace belfry
