#include "common/base/ids.h"

#include <fmt/format.h>
#include <boost/uuid/random_generator.hpp>
#include <boost/uuid/uuid_io.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "common/base/text.h"

namespace belfry {
namespace {

constexpr size_t kMaxSessionIdBytes = 255;

bool IsId(std::string_view text, size_t max_bytes) {
  if (text.empty() || text.size() > max_bytes) return false;
  unsigned char previous = 0;
  for (const unsigned char byte : text) {
    const bool c1_control = previous == 0xC2 && byte <= 0x9F;
    if (absl::ascii_iscntrl(byte) || c1_control) return false;
    previous = byte;
  }
  return true;
}

}  // namespace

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

bool IsUserId(std::string_view text) { return IsId(text, kMaxUserIdBytes); }

bool IsTenantId(std::string_view text) {
  return IsUserId(text) && text.find('/') == std::string_view::npos;
}

bool IsSessionId(std::string_view text) { return IsId(text, kMaxSessionIdBytes); }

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
