#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>

#include "common/base/clock.h"
#include "common/base/token_bucket.h"

namespace belfry {

// The two rate limits of one socket. Refusing a request is work too, so each refusal also pauses
// reading from the socket, which keeps a flood to a small part of the worker's time.
class RequestLimiter {
 public:
  // Returns whether one more request, whose text has `bytes`, is within the rate.
  bool AdmitRequest(size_t bytes, double per_second, Time now) {
    return requests_.Take(1, {per_second, 2 * per_second}, now) || Refuse(bytes, now);
  }

  // Returns whether publishing a body of `bytes` is within the rate.
  bool AdmitBody(size_t bytes, double bytes_per_second, Time now) {
    return bytes == 0 ||
           bodies_.Take(static_cast<double>(bytes), {bytes_per_second, bytes_per_second}, now) ||
           Refuse(bytes, now);
  }

  // Returns the time before which the socket should not be read.
  Time paused_until() const { return paused_until_; }

 private:
  // Extends the pause, and returns false.
  bool Refuse(size_t bytes, Time now) {
    paused_until_ = std::max(paused_until_, now) + std::chrono::microseconds(100 + bytes / 10);
    return false;
  }

  TokenBucket requests_;
  TokenBucket bodies_;
  Time paused_until_;
};

}  // namespace belfry
