#pragma once

#include <functional>

#include "belfry/v1/link.pb.h"
#include "broker/access/authorizer.h"
#include "common/topic.h"

namespace belfry {

// The refusal that means "not refused".
inline constexpr v1::Refusal kAllowed = v1::REFUSAL_UNSPECIFIED;

// Asks the gate of `topic` whether `who` may subscribe. Calls `verdict` once, perhaps at once.
void AskGate(Authorizer& authorizer, const v1::Principal& who, const Topic& topic,
             std::function<void(v1::Refusal)> verdict);

}  // namespace belfry
