#pragma once

#include <atomic>
#include <cstdint>

// The gateway's side of the link's flow control. The broker sends items up to a window of weight,
// and the gateway returns that weight as credit once its workers have handled them.

namespace belfry {

// The window is about a fifth of a second of one core's fan-out. With less, each of thousands of
// busy sockets gets so little in a turn that most of the time goes into system calls.
inline constexpr uint64_t kLinkWindow = uint64_t{16} << 20;

// Counts the weight that the workers have handled, and the broker has not been told of.
// Thread-safe.
class CreditCounter {
 public:
  // Credit goes with every heartbeat, and earlier once this much has collected.
  static constexpr uint64_t kEarlyCredit = kLinkWindow / 8;

  // Adds the weight of a response that every worker has handled. Returns whether to send credit
  // now, without waiting for the heartbeat. `at_once` is the response's `credit_at_once`.
  bool Add(uint64_t weight, bool at_once) {
    const uint64_t before = weight_.fetch_add(weight);
    return at_once || (before < kEarlyCredit && before + weight >= kEarlyCredit);
  }

  // Returns the credit to send, and starts again from zero.
  uint64_t Take() { return weight_.exchange(0); }

 private:
  std::atomic<uint64_t> weight_ = 0;
};

// Records that the workers are advancing, so that the broker does not take slow work for a stall.
// Thread-safe.
class ProgressFlag {
 public:
  // Workers call this for each write, so it leaves the cache line shared when the flag is set.
  void Set() {
    if (!set_.load(std::memory_order_relaxed)) set_.store(true, std::memory_order_relaxed);
  }

  // Returns whether Set has been called since the last Take.
  bool Take() { return set_.exchange(false); }

 private:
  std::atomic<bool> set_ = false;
};

}  // namespace belfry
