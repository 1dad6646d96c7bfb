#pragma once

#include <mutex>
#include <string>
#include <utility>

#include "common/base/text.h"
#include "common/base/token_bucket.h"

namespace belfry {

// Limits the rate of each user's requests, and allows a burst of five seconds' worth. Thread-safe.
class UserRateLimiter {
 public:
  explicit UserRateLimiter(double per_second) : rate_{per_second, 5 * per_second} {}

  // Counts one request, and returns whether it is within the user's rate.
  bool Admit(const std::string& user) {
    const std::scoped_lock lock(mutex_);
    const Time now = Clock::now();
    // A bucket that has gone unused for a whole generation is full, and need not be kept.
    if (now >= next_generation_) {
      older_ = std::exchange(recent_, {});
      next_generation_ = now + std::chrono::seconds(5);
    }
    if (auto kept = older_.extract(user)) recent_.insert(std::move(kept));
    return recent_[user].Take(1, rate_, now);
  }

 private:
  const TokenBucket::Rate rate_;
  std::mutex mutex_;
  StringMap<TokenBucket> recent_;
  StringMap<TokenBucket> older_;
  Time next_generation_;
};

}  // namespace belfry
