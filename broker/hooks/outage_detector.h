#pragma once

#include <spdlog/spdlog.h>
#include <chrono>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "common/base/clock.h"
#include "common/base/text.h"

namespace belfry {

// Follows the calls to one source of answers, and logs when they begin and cease to fail.
class OutageDetector {
 public:
  // `work` is as in "check permissions".
  explicit OutageDetector(std::string_view work) : work_(work) {}

  // Returns true if the source hangs: this call failed slowly, and no other succeeded meanwhile.
  // Fail what is queued then, or a long queue would fail a few calls at a time.
  bool OnCallEnded(const absl::Status& status, Time start, Time now) {
    if (std::exchange(failing_, !status.ok()) != !status.ok()) {
      status.ok() ? spdlog::info("can {} again", work_)
                  : spdlog::warn("cannot {}: {}", work_, Std(status.message()));
    }
    if (status.ok()) last_success_ = now;
    return last_success_ < start && now - start >= std::chrono::seconds(2);
  }

 private:
  std::string_view work_;
  Time last_success_;
  bool failing_ = false;
};

}  // namespace belfry
