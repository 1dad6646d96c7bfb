#pragma once

#include <chrono>
#include <functional>
#include <string>

#include "absl/time/time.h"
#include "google/protobuf/timestamp.pb.h"

namespace belfry {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;
using Duration = Clock::duration;

inline constexpr Time kNever = Time::max();

// One moment on both clocks: deadlines use the steady one, and tokens expire on the wall clock.
// State machines are handed a Now and never read a clock themselves.
struct Now {
  Time steady;
  absl::Time wall;

  static Now Read();

  // Converts a wall time to the steady clock. Returns kNever if `moment` is centuries away.
  Time SteadyAt(absl::Time moment) const;
};

// The clock and the timers of one thread, for code that tests run in simulated time.
class Scheduler {
 public:
  virtual ~Scheduler() = default;

  virtual Now now() const = 0;
  // Runs `task` after `delay`. With no delay, it runs once the current callback has returned.
  virtual void After(Duration delay, std::function<void()> task) = 0;
};

// Converts `time`, clamped to the years 1 to 9999, which is all that a Timestamp can hold.
google::protobuf::Timestamp ToTimestamp(absl::Time time);
absl::Time FromTimestamp(const google::protobuf::Timestamp& timestamp);

// Formats `time` in UTC with six fractional digits, so that times sort as text.
std::string ToRfc3339(absl::Time time);

}  // namespace belfry
