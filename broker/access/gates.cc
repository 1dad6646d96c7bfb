#include "broker/access/gates.h"

#include <utility>

namespace belfry {

void AskGate(Authorizer& authorizer, const v1::Principal& who, const Topic& topic,
             const Verdict& verdict) {
  const auto allow_if = [&](bool passes) {
    verdict(passes ? kAllowed : v1::REFUSAL_TOPIC_FORBIDDEN);
  };
  if (IsGuest(who)) return allow_if(topic.gate() == Gate::kPublic);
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
    case Gate::kPublic:
      return allow_if(true);
    case Gate::kNobody:
      return allow_if(false);
  }
}

void AskToPublish(Authorizer& authorizer, const v1::Principal& who, const Topic& topic,
                  const Verdict& verdict) {
  if (IsGuest(who) || !topic.space.client_publish) return verdict(v1::REFUSAL_NO_EDIT);
  if (topic.gate() != Gate::kResource) return verdict(kAllowed);
  authorizer.Check(who.user(), topic.name, [verdict](const auto& permission) {
    if (!permission.ok()) return verdict(v1::REFUSAL_UNAVAILABLE);
    verdict(permission->write ? kAllowed : v1::REFUSAL_NO_EDIT);
  });
}

}  // namespace belfry
