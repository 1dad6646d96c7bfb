#pragma once

#include <string_view>

#include "belfry/v1/link.pb.h"
#include "broker/access/permit.h"
#include "common/protocol/principal.h"
#include "common/protocol/topic.h"

namespace belfry {

// The refusal that means "not refused".
inline constexpr v1::Refusal kAllowed = v1::REFUSAL_UNSPECIFIED;

// A gate's answer.
struct Verdict {
  v1::Refusal refusal = kAllowed;  // What the client is told.
  std::string_view reason;         // The exact cause, for the audit log only.

  bool allowed() const { return refusal == kAllowed; }
};

// The answer when the gate cannot be asked.
inline constexpr Verdict kUndecided{v1::REFUSAL_UNAVAILABLE, "unavailable"};

// Whether MaySubscribe and MayPublish need the permit of `who` for `topic`. If not, pass them null.
inline bool NeedsPermit(const v1::Principal& who, const Topic& topic) {
  return topic.gate() == Gate::kResource && !IsGuest(who);
}

Verdict MaySubscribe(const v1::Principal& who, const Topic& topic, const Permit* permit);

// The caller must have checked that `who` is subscribed to `topic`.
Verdict MayPublish(const v1::Principal& who, const Topic& topic, const Permit* permit);

// Whether a namespace takes this kind of event from clients who may publish there.
Verdict MaySay(const Namespace& space, const v1::Command::Publish& publish);

// The `reason` of rt.revoked, for a topic that was held and is now refused.
std::string_view RevokeReason(v1::Refusal refusal, const Topic& topic, const Permit* permit);

}  // namespace belfry
