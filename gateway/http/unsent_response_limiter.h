#pragma once

#include <cstddef>
#include <mutex>
#include <string>

#include "common/base/text.h"

namespace belfry {

// Limits the bytes of the responses that wait for each user to read them. Thread-safe.
class UnsentResponseLimiter {
 public:
  static constexpr size_t kMaxPerUser = size_t{16} << 20;

  // Counts `bytes` against `user` and returns true, unless the user is at the limit already.
  bool Reserve(const std::string& user, size_t bytes);
  // Undoes a Reserve that returned true.
  void Release(const std::string& user, size_t bytes);

 private:
  std::mutex mutex_;
  StringMap<size_t> by_user_;
};

}  // namespace belfry
