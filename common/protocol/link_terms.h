#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

// What the two ends of a link must agree on.

namespace belfry {

// The link's protocol number, which both hellos carry.
inline constexpr uint32_t kLinkProtocol = 1;

// In the hello of a broker that has a database.
inline constexpr std::string_view kInboxFeature = "inbox";
// In the hello of a broker that has NATS, and of a gateway that can work with one.
inline constexpr std::string_view kJoinedFeature = "joined";
// In the hello of a gateway that limits each user, and reports a postdated token's iat. A broker
// refuses one without it.
inline constexpr std::string_view kUserLimitsFeature = "user_limits";

// How long anybody waits for the other end of a link to decide or confirm something.
inline constexpr std::chrono::seconds kAnswerTime{5};

// Both ends of a link send something this often.
inline constexpr std::chrono::milliseconds kLinkBeat{200};
// Either end gives a link up after hearing nothing for this long.
inline constexpr std::chrono::seconds kLinkSilence{10};

// How far a DPoP proof's iat may be behind, and ahead of, a gateway's clock.
inline constexpr std::chrono::seconds kProofMaxAge{60};
inline constexpr std::chrono::seconds kProofMaxLead{30};

}  // namespace belfry
