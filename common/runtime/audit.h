#pragma once

#include <cstdint>
#include <mutex>
#include <string_view>

#include "common/base/token_bucket.h"

namespace belfry {

// Logs one kind of decision about access. Each kind has its own rate limit, so that a flood of
// refusals hides no eviction. Safe to share between threads.
class Audit {
 public:
  // What does not apply stays empty, and is left out.
  struct Entry {
    std::string_view user;
    std::string_view connection;
    std::string_view topic;
    std::string_view reason;
  };

  explicit Audit(std::string_view kind) : kind_(kind) {}

  void Write(const Entry& entry);

 private:
  std::string_view kind_;
  std::mutex mutex_;
  TokenBucket budget_;
  uint64_t skipped_ = 0;
  bool limiting_ = false;
};

}  // namespace belfry
