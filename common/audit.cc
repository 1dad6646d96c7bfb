#include "common/audit.h"

#include <spdlog/spdlog.h>
#include <utility>

#include "common/json.h"

namespace belfry {

void Audit::Write(const Entry& entry) {
  constexpr TokenBucket::Rate kRate{.per_second = 20, .burst = 200};
  const std::scoped_lock lock(mutex_);
  if (!budget_.Take(1, kRate, Clock::now())) {
    ++skipped_;
    if (std::exchange(limiting_, true)) return;
    return spdlog::warn("audit {}: over {} a second, so lines are being skipped", kind_,
                        kRate.per_second);
  }
  std::string fields;
  const auto add = [&](std::string_view name, std::string_view value) {
    if (!value.empty()) fields += fmt::format(" {}={}", name, Quoted(value));
  };
  add("user", entry.user);
  add("connection", entry.connection);
  add("topic", entry.topic);
  add("reason", entry.reason);
  limiting_ = skipped_ > 0;
  if (limiting_) fields += fmt::format(" skipped_before={}", std::exchange(skipped_, 0));
  spdlog::info("audit {}{}", kind_, fields);
}

}  // namespace belfry
