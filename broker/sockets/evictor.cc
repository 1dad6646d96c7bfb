#include "broker/sockets/evictor.h"

#include <functional>

namespace belfry {

Evictor::Evictor(const Parts& parts) : parts_(parts) {
  parts.permits.OnLost(std::bind_front(&Evictor::OnPermitLost, this));
}

uint32_t Evictor::Apply(const v1::Removal& removal, Closing closing) {
  switch (removal.kind_case()) {
    case v1::Removal::kEvicted:
      Evict(removal.evicted());
      break;
    case v1::Removal::kCutOff:
      return CutOff(removal.cut_off(), closing);
    case v1::Removal::kClosed:
      if (const auto id = ConnectionId::Parse(removal.closed().connection())) {
        return Disconnect(
            *id, removal.closed().removed() ? v1::REFUSAL_REMOVED : v1::REFUSAL_UNAVAILABLE);
      }
      break;
    case v1::Removal::kChanged:  // These two reach sockets through their permits.
    case v1::Removal::KIND_NOT_SET:
      break;
  }
  return 0;
}

// Taking topics.

void Evictor::OnPermitLost(const Permit& permit) {
  const absl::StatusOr<Topic> topic = parts_.rules.Parse(permit.resource());
  if (!topic.ok()) return;
  AfterReply after_reply;
  Audit& audit = permit.known() ? evicted_ : suspended_;
  for (const ConnectionId id : parts_.registry.SocketsOf(permit.user()).members) {
    if (!TakeTopic(id, *topic, audit, permit.reason(), after_reply)) continue;
    if (permit.known()) {
      SendRevoked(id, *topic, RevokeReason(v1::REFUSAL_NO_READ, *topic, &permit));
    } else {
      v1::Down item;
      item.set_suspended(topic->name);
      parts_.downlinks.Send(id, item);
    }
  }
}

void Evictor::Evict(const v1::Removal::Evicted& order) {
  AfterReply after_reply;
  for (const std::string& name : order.topics()) {
    const absl::StatusOr<Topic> topic = parts_.rules.Parse(name);
    if (!topic.ok()) continue;
    for (const std::string& user : order.users()) {
      parts_.permits.Invalidate(user, name);
      for (const ConnectionId id : parts_.registry.SocketsOf(user).members) {
        TakeTopic(id, *topic, evicted_, "authz_changed", after_reply);
        // Also if the registry never had it, since the gateway may be holding it suspended.
        if (!parts_.registry.Holds(id, name)) SendRevoked(id, *topic, "grant_revoked");
      }
    }
  }
}

void Evictor::EvictInReply(ConnectionId id, const Topic& topic, const Permit* permit,
                           Verdict verdict, v1::Result& result, AfterReply& after_reply) {
  v1::Revoked& revoked = *result.add_revoked();
  revoked.set_topic(topic.name);
  revoked.set_reason(std::string(RevokeReason(verdict.refusal, topic, permit)));
  evicted_.Write({parts_.registry.Find(id)->who.user(), id.ToString(), topic.name, verdict.reason});
  parts_.sockets.Unsubscribe(id, topic, after_reply);
}

bool Evictor::TakeTopic(ConnectionId id, const Topic& topic, Audit& audit,
                        std::string_view audit_reason, AfterReply& after_reply) {
  const auto& [who, topics] = *parts_.registry.Find(id);
  const auto held = topics.find(topic.name);
  if (held == topics.end() || held->second.by_backend) return false;
  audit.Write({who.user(), id.ToString(), topic.name, audit_reason});
  parts_.sockets.Unsubscribe(id, topic, after_reply);
  return true;
}

void Evictor::SendRevoked(ConnectionId id, const Topic& topic, std::string_view reason) {
  v1::Down item;
  item.mutable_revoked()->set_topic(topic.name);
  item.mutable_revoked()->set_reason(std::string(reason));
  item.mutable_revoked()->set_by_gate(true);
  parts_.downlinks.Send(id, item);
}

// Closing sockets.

uint32_t Evictor::CutOff(const v1::Removal::CutOff& cut_off, Closing closing) {
  parts_.lockouts.CutOff(cut_off);
  uint32_t closed = 0;
  for (const ConnectionId id : Registry::Ids(parts_.registry.SocketsOf(cut_off.user()).members)) {
    if (closing == Closing::kAll || parts_.lockouts.IsCutOff(parts_.registry.Find(id)->who)) {
      closed += Disconnect(id, v1::REFUSAL_REMOVED);
    }
  }
  return closed;
}

uint32_t Evictor::Disconnect(ConnectionId id, v1::Refusal refusal) {
  parts_.lockouts.KeepClosed(id, refusal);
  const Registry::Socket* socket = parts_.registry.Find(id);
  if (socket == nullptr) return 0;
  disconnected_.Write({socket->who.user(), id.ToString(), {}, "removed"});
  AfterReply after_reply;
  parts_.sockets.Close(id, "removed", after_reply);
  parts_.downlinks.Refuse(id, refusal);
  return 1;
}

}  // namespace belfry
