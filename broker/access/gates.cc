#include "broker/access/gates.h"

namespace belfry {

Verdict MaySubscribe(const v1::Principal& who, const Topic& topic, const Permit* permit) {
  const auto allow_if = [](bool passes, std::string_view otherwise) {
    return passes ? Verdict{} : Verdict{v1::REFUSAL_TOPIC_FORBIDDEN, otherwise};
  };
  if (IsGuest(who)) return allow_if(topic.gate() == Gate::kPublic, "guest");
  switch (topic.gate()) {
    case Gate::kResource:
      if (!permit->known()) return kUndecided;
      return permit->read() ? Verdict{} : Verdict{v1::REFUSAL_NO_READ, permit->reason()};
    case Gate::kIdentity:
      return allow_if(topic.subject() == who.user(), "not_that_user");
    case Gate::kAdmin:
      return allow_if(who.admin(), "not_admin");
    case Gate::kTenant:
      return allow_if(HasTenant(who, topic.tenant()), "not_in_tenant");
    case Gate::kSignedIn:
    case Gate::kPublic:
      return {};
    case Gate::kNobody:
      break;
  }
  return allow_if(false, "closed_topic");
}

Verdict MayPublish(const v1::Principal& who, const Topic& topic, const Permit* permit) {
  if (IsGuest(who)) return {v1::REFUSAL_NO_EDIT, "guest"};
  if (!topic.space.client_publish) return {v1::REFUSAL_NO_EDIT, "no_client_publish"};
  // A backend may have subscribed the socket, past the gate.
  if (topic.gate() == Gate::kTenant && !HasTenant(who, topic.tenant())) {
    return {v1::REFUSAL_NO_EDIT, "not_in_tenant"};
  }
  if (topic.gate() != Gate::kResource) return {};
  if (!permit->known()) return kUndecided;
  return permit->write() ? Verdict{} : Verdict{v1::REFUSAL_NO_EDIT, "no_write"};
}

Verdict MaySay(const Namespace& space, const v1::Command::Publish& publish) {
  const bool listed_only = space.events && space.events->limits_clients;
  if (publish.binary()) {
    return listed_only || space.moderate ? Verdict{v1::REFUSAL_NO_EDIT, "no_binary"} : Verdict{};
  }
  if (listed_only && !space.events->client.contains(publish.event()) &&
      !space.IsTransient(publish.event())) {
    return {v1::REFUSAL_NO_EDIT, "unlisted_event"};
  }
  return {};
}

std::string_view RevokeReason(v1::Refusal refusal, const Topic& topic, const Permit* permit) {
  if (refusal == v1::REFUSAL_NO_READ)
    return permit->missing() ? "resource_deleted" : "grant_revoked";
  if (refusal == v1::REFUSAL_TOPIC_FORBIDDEN && topic.gate() == Gate::kAdmin) return "role_lost";
  if (refusal == v1::REFUSAL_TOPIC_FORBIDDEN && topic.gate() == Gate::kTenant) return "tenant_lost";
  return "unsubscribed";
}

}  // namespace belfry
