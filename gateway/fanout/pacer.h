#pragma once

#include <algorithm>
#include <cstdint>

#include "absl/container/flat_hash_set.h"
#include "common/base/clock.h"

namespace belfry {

// Spreads out a burst. A worker can write to one socket far faster than any client reads, so
// without this a few megabytes at once would overflow a healthy reader's mailbox.
//
// While a socket's kernel buffer is full, the worker feeds it no faster than kBytesPerSecond. That
// rate does not depend on the reader: one that is slower overflows all the same, after costing a
// burst at most a mailbox's worth of time, and ordinary traffic is too thin to be held at all.
class Pacer {
 public:
  static constexpr uint64_t kBytesPerSecond = uint64_t{16} << 20;

  void StartTurn(Time now) {
    turn_start_ = now;
    heaviest_ = 0;
    behind_.clear();
  }

  // Notes that a socket was given `bytes` in this turn, and that the kernel did not take them all.
  void FellBehind(uint64_t socket, size_t bytes) {
    behind_.insert(socket);
    heaviest_ = std::max(heaviest_, bytes);
  }

  void CaughtUp(uint64_t socket) { behind_.erase(socket); }

  // Returns the earliest time at which the next turn may take in events.
  Time next_turn() const {
    if (behind_.empty()) return Time::min();
    return turn_start_ + std::chrono::microseconds(heaviest_ * 1'000'000 / kBytesPerSecond);
  }

 private:
  Time turn_start_;
  size_t heaviest_ = 0;
  absl::flat_hash_set<uint64_t> behind_;
};

}  // namespace belfry
