#pragma once

#include <functional>

#include "belfry/v1/link.pb.h"
#include "broker/access/authorizer.h"
#include "common/principal.h"
#include "common/topic.h"

namespace belfry {

// The refusal that means "not refused".
inline constexpr v1::Refusal kAllowed = v1::REFUSAL_UNSPECIFIED;

// Called once, perhaps at once.
using Verdict = std::function<void(v1::Refusal)>;

// Asks the gate of `topic` whether `who` may subscribe.
void AskGate(Authorizer& authorizer, const v1::Principal& who, const Topic& topic,
             const Verdict& verdict);

// Asks whether `who` may publish to `topic`, given that it holds it.
void AskToPublish(Authorizer& authorizer, const v1::Principal& who, const Topic& topic,
                  const Verdict& verdict);

}  // namespace belfry
