#pragma once

#include <cstdint>
#include <mutex>
#include <string_view>

#include "common/base/token_bucket.h"

namespace belfry {

// Writes the audit log's lines for one kind of decision about access. Each kind has its own rate
// limit, so that a flood of refusals cannot hide an eviction. Thread-safe.
class Audit {
 public:
  // The fields of one line. A field that is empty is left out.
  struct AuditEntry {
    std::string_view user;
    std::string_view connection;
    std::string_view topic;
    std::string_view reason;
  };

  explicit Audit(std::string_view kind) : kind_(kind) {}

  void Write(const AuditEntry& entry);

 private:
  std::string_view kind_;
  std::mutex mutex_;
  TokenBucket budget_;
  uint64_t skipped_ = 0;
  bool limiting_ = false;
};

}  // namespace belfry
