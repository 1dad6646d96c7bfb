#include "common/runtime/audit.h"

#include <spdlog/spdlog.h>
#include <array>
#include <utility>

#include "common/runtime/log.h"

namespace belfry {

void Audit::Write(const AuditEntry& entry) {
  constexpr TokenBucket::Rate kRate{.per_second = 20, .burst = 200};
  const std::scoped_lock lock(mutex_);
  if (!budget_.Take(1, kRate, Clock::now())) {
    ++skipped_;
    if (std::exchange(limiting_, true)) return;
    return spdlog::warn("audit {}: over {} a second, so lines are being skipped", kind_,
                        kRate.per_second);
  }
  limiting_ = skipped_ > 0;
  const std::string skipped = limiting_ ? std::to_string(std::exchange(skipped_, 0)) : "";
  LogFields(fmt::format("audit {}", kind_),
            std::to_array<LogField>({{"user", entry.user},
                                     {"connection", entry.connection},
                                     {"topic", entry.topic},
                                     {"reason", entry.reason},
                                     {"skipped_before", skipped}}));
}

}  // namespace belfry
