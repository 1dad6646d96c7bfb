#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <string_view>
#include <vector>

#include "common/base/token_bucket.h"
#include "common/runtime/log.h"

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

  static constexpr TokenBucket::Rate kUsualRate{.per_second = 20, .burst = 200};

  // With no `rate`, it skips nothing.
  explicit Audit(std::string_view kind, std::optional<TokenBucket::Rate> rate = kUsualRate)
      : kind_(kind), rate_(rate) {}

  void Write(const AuditEntry& entry);
  void WriteFields(std::vector<LogField> fields);

 private:
  std::string_view kind_;
  std::optional<TokenBucket::Rate> rate_;
  std::mutex mutex_;
  TokenBucket budget_;
  uint64_t skipped_ = 0;
  bool limiting_ = false;
};

}  // namespace belfry
