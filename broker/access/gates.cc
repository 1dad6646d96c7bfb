#include "broker/access/gates.h"

#include <utility>

namespace belfry {

void AskGate(Authorizer& authorizer, const v1::Principal& who, const Topic& topic,
             std::function<void(v1::Refusal)> verdict) {
  const auto allow_if = [&](bool passes) {
    verdict(passes ? kAllowed : v1::REFUSAL_TOPIC_FORBIDDEN);
  };
  switch (topic.gate()) {
    case Gate::kResource:
      return authorizer.Check(who.user(), topic.name, [verdict](const auto& permission) {
        if (!permission.ok()) return verdict(v1::REFUSAL_UNAVAILABLE);
        verdict(permission->read ? kAllowed : v1::REFUSAL_NO_READ);
      });
    case Gate::kIdentity:
      return allow_if(topic.subject() == who.user());
    case Gate::kAdmin:
      return allow_if(who.admin());
    case Gate::kSignedIn:
      return allow_if(true);
    case Gate::kNobody:
      return allow_if(false);
  }
}

}  // namespace belfry
