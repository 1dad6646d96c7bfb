#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <vector>

#include "common/base/clock.h"

namespace belfry::bench {

// When each event of a paced run is due, and how much later its deliveries have come.
class Schedule {
 public:
  // `batch` events are due at a time, and `rate` in a second.
  Schedule(Time start, uint32_t batch, double rate)
      : start_(start),
        batch_(batch),
        interval_(std::chrono::round<Duration>(std::chrono::duration<double>(batch / rate))) {}

  Time Due(uint32_t number) const { return start_ + number / batch_ * interval_; }

  void Arrived(uint32_t number, Time now) {
    ++counts_[std::min<size_t>((now - Due(number)) / kStep, counts_.size() - 1)];
  }

  // The delay that `part` of the deliveries did not exceed.
  double DelayMs(double part) const {
    double left = part * std::accumulate(counts_.begin(), counts_.end(), 0.0);
    const auto reached =
        std::ranges::find_if(counts_, [&](uint32_t n) { return (left -= n) <= 0; });
    return std::chrono::duration<double, std::milli>((reached - counts_.begin() + 1) * kStep)
        .count();
  }

 private:
  static constexpr std::chrono::microseconds kStep{50};

  Time start_;
  uint32_t batch_;
  Duration interval_;
  std::vector<uint32_t> counts_ = std::vector<uint32_t>(std::chrono::seconds(20) / kStep);
};

}  // namespace belfry::bench
