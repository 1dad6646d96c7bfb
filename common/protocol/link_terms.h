#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

// The constants on which a gateway and a broker must agree.

namespace belfry {

// The link's protocol number, which both hellos carry.
inline constexpr uint32_t kLinkProtocol = 1;

// A broker lists this feature in its hello if it has a database.
inline constexpr std::string_view kInboxFeature = "inbox";
// A broker lists this feature if it is one of several. Every gateway lists it, to say that it can
// move between brokers.
inline constexpr std::string_view kJoinedFeature = "joined";
// Every gateway lists this feature, to say that it limits each user and reports a token's session
// and tenants. A broker refuses a gateway without it.
inline constexpr std::string_view kSessionsFeature = "sessions";

// How long anybody waits for the other end of a link to decide or confirm something.
inline constexpr std::chrono::seconds kAnswerTime{5};

// Both ends of a link send something this often.
inline constexpr std::chrono::milliseconds kLinkBeat{200};
// Either end gives a link up after hearing nothing for this long.
inline constexpr std::chrono::seconds kLinkSilence{10};

// How long a gateway keeps its sockets open, and stays ready, after it has lost its link.
inline constexpr std::chrono::seconds kMaxLinkOutage{60};

// How far a DPoP proof's iat may be behind, and ahead of, a gateway's clock.
inline constexpr std::chrono::seconds kProofMaxAge{60};
inline constexpr std::chrono::seconds kProofMaxLead{30};

}  // namespace belfry
