#pragma once

#include <algorithm>
#include <chrono>

#include "common/base/clock.h"

namespace belfry {

// A rate limiter, which starts full. It does not store its rate, because thousands of buckets may
// have the same one.
class TokenBucket {
 public:
  struct Rate {
    double per_second;
    double burst;
  };

  // Takes `amount` and returns true if the bucket has that much. A full bucket grants any amount,
  // and goes into debt.
  bool Take(double amount, Rate rate, Time now) {
    const double earned = std::chrono::duration<double>(now - updated_).count() * rate.per_second;
    used_ = std::max(0.0, used_ - earned);
    updated_ = now;
    if (used_ > 0 && used_ + amount > rate.burst) return false;
    used_ += amount;
    return true;
  }

 private:
  double used_ = 0;
  Time updated_;
};

}  // namespace belfry
