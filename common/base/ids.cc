#include "common/base/ids.h"

#include <fmt/format.h>
#include <boost/uuid/random_generator.hpp>
#include <boost/uuid/uuid_io.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "common/base/text.h"

namespace belfry {

bool IsUuid(std::string_view text) {
  constexpr std::string_view kShape = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
  return std::ranges::equal(text, kShape, [](char actual, char shape) {
    return shape == '-' ? actual == '-' : absl::ascii_isxdigit(actual);
  });
}

std::string RandomUuid() { return boost::uuids::to_string(boost::uuids::random_generator()()); }

std::string CanonicalId(std::string_view text) {
  return IsUuid(text) ? absl::AsciiStrToLower(Absl(text)) : std::string(text);
}

bool IsUserId(std::string_view text) {
  if (text.empty() || text.size() > kMaxUserIdBytes) return false;
  unsigned char previous = 0;
  for (const unsigned char byte : text) {
    const bool c1_control = previous == 0xC2 && byte <= 0x9F;
    if (absl::ascii_iscntrl(byte) || c1_control) return false;
    previous = byte;
  }
  return true;
}

std::optional<ConnectionId> ConnectionId::Parse(std::string_view text) {
  const size_t dash = text.find('-');
  ConnectionId id;
  if (dash == std::string_view::npos ||
      !absl::SimpleHexAtoi(Absl(text.substr(0, dash)), &id.gateway) ||
      !absl::SimpleAtoi(Absl(text.substr(dash + 1)), &id.number) || id.ToString() != text) {
    return std::nullopt;
  }
  return id;
}

std::string ConnectionId::ToString() const { return fmt::format("{:016x}-{}", gateway, number); }

}  // namespace belfry
