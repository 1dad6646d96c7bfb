#include "common/base/clock.h"

#include <algorithm>

#include "google/protobuf/util/time_util.h"

namespace belfry {

using google::protobuf::util::TimeUtil;

Now Now::Read() { return {Clock::now(), absl::FromChrono(std::chrono::system_clock::now())}; }

Time Now::SteadyAt(absl::Time moment) const {
  constexpr absl::Duration kCentury = absl::Hours(24 * 365 * 100);
  const absl::Duration left = std::max(moment - wall, absl::ZeroDuration());
  return left > kCentury ? kNever : steady + absl::ToChronoNanoseconds(left);
}

google::protobuf::Timestamp ToTimestamp(absl::Time time) {
  const absl::Time first = absl::FromUnixSeconds(TimeUtil::kTimestampMinSeconds);
  const absl::Time last = absl::FromUnixSeconds(TimeUtil::kTimestampMaxSeconds);
  return TimeUtil::MicrosecondsToTimestamp(absl::ToUnixMicros(std::clamp(time, first, last)));
}

absl::Time FromTimestamp(const google::protobuf::Timestamp& timestamp) {
  return absl::FromUnixSeconds(timestamp.seconds()) + absl::Nanoseconds(timestamp.nanos());
}

std::string ToRfc3339(absl::Time time) {
  return absl::FormatTime("%E4Y-%m-%dT%H:%M:%E6SZ", time, absl::UTCTimeZone());
}

}  // namespace belfry
