#include "common/runtime/audit.h"

#include <spdlog/spdlog.h>
#include <utility>

namespace belfry {

void Audit::Write(const AuditEntry& entry) {
  WriteFields({{"user", entry.user},
               {"connection", entry.connection},
               {"topic", entry.topic},
               {"reason", entry.reason}});
}

void Audit::WriteFields(std::vector<LogField> fields) {
  const std::scoped_lock lock(mutex_);
  if (rate_ && !budget_.Take(1, *rate_, Clock::now())) {
    ++skipped_;
    if (std::exchange(limiting_, true)) return;
    return spdlog::warn("audit {}: over {} a second, so lines are being skipped", kind_,
                        rate_->per_second);
  }
  limiting_ = skipped_ > 0;
  const std::string skipped = limiting_ ? std::to_string(std::exchange(skipped_, 0)) : "";
  fields.emplace_back("skipped_before", skipped);
  LogFields(fmt::format("audit {}", kind_), fields);
}

}  // namespace belfry
