#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace belfry {

// Finds event loops that are stuck. Each tick posts every loop a probe, and a loop is stuck while
// it has run none for ten ticks. It counts ticks and reads no clock, so the time for which the
// whole process was frozen is held against no loop. For one thread.
class Watchdog {
 public:
  static constexpr std::chrono::seconds kTick{1};
  static constexpr int kStuckTicks = 10;

  // Queues a task on the loop's thread. The task may outlive the watchdog.
  using Post = std::function<void(std::function<void()>)>;

  // `name` is for the log and for Health, as in "worker 2".
  void Watch(std::string name, Post post);

  // Call it kTick after the last call, and never catch up on calls that were missed.
  void Tick();

  // An error names each loop that is stuck.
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
