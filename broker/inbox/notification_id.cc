#include "broker/inbox/notification_id.h"

#include <fmt/format.h>
#include <charconv>

namespace belfry {

// 48 bits of milliseconds, the version, 12 bits of microseconds, the variant, and 62 random bits.
std::string NewNotificationId(absl::Time created_at, absl::BitGen& random) {
  const int64_t micros = absl::ToUnixMicros(created_at);
  const int64_t millis = micros / 1000;
  const uint64_t tail = absl::Uniform<uint64_t>(random) >> 2 | uint64_t{1} << 63;
  return fmt::format("{:08x}-{:04x}-7{:03x}-{:04x}-{:012x}", millis >> 16, millis & 0xFFFF,
                     micros % 1000, tail >> 48, tail & 0xFFFF'FFFF'FFFF);
}

absl::Time CreatedAt(std::string_view id) {
  const auto digits = [&](size_t from, size_t to) {
    int64_t value = 0;
    std::from_chars(id.data() + from, id.data() + to, value, 16);
    return value;
  };
  return absl::FromUnixMicros((digits(0, 8) << 16 | digits(9, 13)) * 1000 + digits(15, 18));
}

}  // namespace belfry
