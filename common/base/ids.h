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

// These say in PostgreSQL's regular expressions what the functions below do, the length aside.
inline constexpr std::string_view kUserIdPattern = R"([^\u0001-\u001f\u007f-\u009f]+)";
inline constexpr std::string_view kUuidPattern =
    "[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}";
inline constexpr std::string_view kConnectionIdPattern = "[0-9a-f]{16}-(0|[1-9][0-9]{0,18})";

inline constexpr std::string_view kNotAConnectionId = "not an id such as rt.session gives";

// What precedes a ticket in Sec-WebSocket-Protocol.
inline constexpr std::string_view kTicketPrefix = "oxi.ticket.";

// The 8-4-4-4-12 spelling, in either letter case.
bool IsUuid(std::string_view text);

// Version 4, from the kernel's random source.
std::string RandomUuid();

// A UUID in lower case; any other text as it is.
std::string CanonicalId(std::string_view text);

// `text` must be UTF-8.
bool IsUserId(std::string_view text);

// Names one socket for all time: a gateway's random boot id and its count of sockets.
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
