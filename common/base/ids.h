#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace belfry {

inline constexpr size_t kMaxUserIdBytes = 128;
inline constexpr std::string_view kUserIdRule = "1 to 128 bytes without control characters";
inline constexpr std::string_view kTenantIdRule = "1 to 128 bytes without / or control characters";
inline constexpr std::string_view kSessionIdRule = "1 to 255 bytes without control characters";

// PostgreSQL regular expressions that accept the same text as IsUserId (without its limit on
// length), IsUuid and ConnectionId::Parse.
inline constexpr std::string_view kUserIdPattern = R"([^\u0001-\u001f\u007f-\u009f]+)";
inline constexpr std::string_view kUuidPattern =
    "[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}";
inline constexpr std::string_view kConnectionIdPattern = "[0-9a-f]{16}-(0|[1-9][0-9]{0,18})";

inline constexpr std::string_view kNotAConnectionId = "not an id such as rt.session gives";

// A client offers its ticket in Sec-WebSocket-Protocol, with this prefix in front.
inline constexpr std::string_view kTicketPrefix = "oxi.ticket.";

// Returns whether `text` is a UUID in the 8-4-4-4-12 spelling, in either letter case.
bool IsUuid(std::string_view text);

// Returns a version 4 UUID from the kernel's random source.
std::string RandomUuid();

// Returns `text` in lower case if it is a UUID, and unchanged otherwise.
std::string CanonicalId(std::string_view text);

// These return whether `text`, which must be UTF-8, follows the rule above for that kind of id.
bool IsUserId(std::string_view text);
bool IsTenantId(std::string_view text);
bool IsSessionId(std::string_view text);

// Identifies one socket, and is never reused. It consists of the gateway's random boot id and the
// number that the gateway gave the socket.
struct ConnectionId {
  uint64_t gateway = 0;
  uint64_t number = 0;

  // Accepts only what ToString writes.
  static std::optional<ConnectionId> Parse(std::string_view text);
  std::string ToString() const;

  friend auto operator<=>(const ConnectionId&, const ConnectionId&) = default;

  template <typename H>
  friend H AbslHashValue(H state, const ConnectionId& id) {
    return H::combine(std::move(state), id.gateway, id.number);
  }
};

}  // namespace belfry
