#include "broker/sockets/evictor.h"

namespace belfry {

void Evictor::OnLost(const Permit& permit) {
  const absl::StatusOr<Topic> topic = rules_.Parse(permit.resource());
  if (!topic.ok()) return;
  for (const ConnectionId id : registry_.SocketsOf(permit.user()).members) {
    if (!Remove(id, *topic, permit.known() ? evicted_ : suspended_, permit.reason())) continue;
    if (permit.known()) {
      SendRevoked(id, *topic, RevokeReason(v1::REFUSAL_NO_READ, *topic, &permit));
    } else {
      v1::Down item;
      item.set_suspended(topic->name);
      downlinks_.Send(id, item);
    }
  }
  publisher_.SendHeld();
}

void Evictor::Obey(const v1::Removal::Evicted& order) {
  for (const std::string& name : order.topics()) {
    const absl::StatusOr<Topic> topic = rules_.Parse(name);
    if (!topic.ok()) continue;
    for (const std::string& user : order.users()) {
      permits_.Void(user, name);
      for (const ConnectionId id : registry_.SocketsOf(user).members) {
        Remove(id, *topic, evicted_, "authz_changed");
        // Also if the registry does not have it, since the gateway may be holding it suspended.
        if (!registry_.Holds(id, name)) SendRevoked(id, *topic, "grant_revoked");
      }
    }
  }
  publisher_.SendHeld();
}

void Evictor::Evict(ConnectionId id, const Topic& topic, const Permit* permit, Verdict verdict,
                    v1::Result& result) {
  v1::Revoked& revoked = *result.add_revoked();
  revoked.set_topic(topic.name);
  revoked.set_reason(std::string(RevokeReason(verdict.refusal, topic, permit)));
  evicted_.Write({registry_.Find(id)->who.user(), id.ToString(), topic.name, verdict.reason});
  membership_.Leave(id, topic);
}

bool Evictor::Remove(ConnectionId id, const Topic& topic, Audit& audit,
                     std::string_view true_reason) {
  const auto& [who, topics] = *registry_.Find(id);
  const auto held = topics.find(topic.name);
  if (held == topics.end() || held->second.by_backend) return false;
  audit.Write({who.user(), id.ToString(), topic.name, true_reason});
  membership_.Leave(id, topic);
  return true;
}

void Evictor::SendRevoked(ConnectionId id, const Topic& topic, std::string_view reason) {
  v1::Down item;
  item.mutable_revoked()->set_topic(topic.name);
  item.mutable_revoked()->set_reason(std::string(reason));
  item.mutable_revoked()->set_by_gate(true);
  downlinks_.Send(id, item);
}

}  // namespace belfry
