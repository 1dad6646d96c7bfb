#include "broker/sockets/evictor.h"

#include <functional>

namespace belfry {

Evictor::Evictor(const Parts& parts) : parts_(parts) {
  parts.permits.OnLost(std::bind_front(&Evictor::OnPermitLost, this));
}

v1::Closings Evictor::Apply(const v1::Removal& removal, Closing closing) {
  v1::Closings closings;
  switch (removal.kind_case()) {
    case v1::Removal::kEvicted:
      Evict(removal.evicted());
      break;
    case v1::Removal::kCutOff:
      ApplyCutOff(removal.cut_off(), closing, closings);
      break;
    case v1::Removal::kClosed:
      if (const auto id = ConnectionId::Parse(removal.closed().connection())) {
        const v1::Refusal refusal =
            removal.closed().removed() ? v1::REFUSAL_REMOVED : v1::REFUSAL_UNAVAILABLE;
        parts_.closed.KeepClosed(*id, refusal);
        Disconnect(*id, refusal, closings);
      }
      break;
    case v1::Removal::kChanged:  // These two reach sockets through their permits.
    case v1::Removal::KIND_NOT_SET:
      break;
  }
  return closings;
}

// Deciding which topics to take.

void Evictor::OnPermitLost(const Permit& permit) {
  const absl::StatusOr<Topic> topic = parts_.rules.Parse(permit.resource());
  // The namespace may have changed since the permit was made.
  if (!topic.ok() || topic->gate() != Gate::kResource) return;
  AfterReply after_reply;
  for (const ConnectionId id : parts_.registry.SocketsOf(permit.user()).members) {
    if (!HoldsByGate(id, topic->name)) continue;
    permit.known()
        ? Revoke(id, *topic, &permit, {v1::REFUSAL_NO_READ, permit.reason()}, after_reply)
        : Suspend(id, *topic, kUndecided.reason, after_reply);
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
        if (HoldsByGate(id, name)) TakeTopic(id, *topic, evicted_, "authz_changed", after_reply);
        // Also if the registry never had it, since the gateway may be holding it suspended.
        if (!parts_.registry.Holds(id, name))
          SendRevoked(id, *topic, "grant_revoked", /*by_gate=*/true);
      }
    }
  }
}

void Evictor::TakeTenant(ConnectionId id, const std::string& tenant) {
  v1::Down item;
  v1::Principal& who = *item.mutable_changed() = parts_.registry.Find(id)->who;
  if (!DropTenant(who, tenant)) return;
  parts_.registry.Refresh(id, who);
  parts_.downlinks.Send(id, item);
  AfterReply after_reply;
  for (const Topic& topic : TopicsHeldByCredentials(id)) {
    const Verdict verdict = MaySubscribe(who, topic, nullptr);
    if (!verdict.allowed()) Revoke(id, topic, nullptr, verdict, after_reply);
  }
}

void Evictor::SetLogCurrent(bool current) {
  parts_.cut_offs.set_current(current);
  if (current) return;
  AfterReply after_reply;
  for (const ConnectionId id : parts_.registry.connections()) {
    if (parts_.registry.Find(id)->who.details().tenants().empty()) continue;
    for (const Topic& topic : TopicsHeldByCredentials(id)) {
      if (topic.gate() == Gate::kTenant) Suspend(id, topic, kUndecided.reason, after_reply);
    }
  }
}

std::vector<Topic> Evictor::TopicsHeldByCredentials(ConnectionId id) const {
  std::vector<Topic> topics;
  for (const auto& [name, subscription] : parts_.registry.Find(id)->topics) {
    if (subscription.by_backend || subscription.permit) continue;
    if (absl::StatusOr<Topic> topic = parts_.rules.Parse(name); topic.ok()) {
      topics.push_back(*std::move(topic));
    }
  }
  return topics;
}

bool Evictor::HoldsByGate(ConnectionId id, std::string_view topic) const {
  const auto& topics = parts_.registry.Find(id)->topics;
  const auto held = topics.find(topic);
  return held != topics.end() && !held->second.by_backend;
}

// Taking one topic.

void Evictor::Revoke(ConnectionId id, const Topic& topic, const Permit* permit, Verdict verdict,
                     AfterReply& after_reply) {
  const bool by_gate = HoldsByGate(id, topic.name);
  const std::string_view reason = RevokeReason(verdict.refusal, topic, permit);
  TakeTopic(id, topic, evicted_, verdict.reason, after_reply);
  SendRevoked(id, topic, reason, by_gate);
}

void Evictor::Suspend(ConnectionId id, const Topic& topic, std::string_view audit_reason,
                      AfterReply& after_reply) {
  TakeTopic(id, topic, suspended_, audit_reason, after_reply);
  v1::Down item;
  item.set_suspended(topic.name);
  parts_.downlinks.Send(id, item);
}

void Evictor::EvictInReply(ConnectionId id, const Topic& topic, const Permit* permit,
                           Verdict verdict, v1::Result& result, AfterReply& after_reply) {
  v1::Revoked& revoked = *result.add_revoked();
  revoked.set_topic(topic.name);
  revoked.set_reason(std::string(RevokeReason(verdict.refusal, topic, permit)));
  TakeTopic(id, topic, evicted_, verdict.reason, after_reply);
}

void Evictor::TakeTopic(ConnectionId id, const Topic& topic, Audit& audit,
                        std::string_view audit_reason, AfterReply& after_reply) {
  audit.Write({parts_.registry.Find(id)->who.user(), id.ToString(), topic.name, audit_reason});
  parts_.sockets.Unsubscribe(id, topic, after_reply);
}

void Evictor::SendRevoked(ConnectionId id, const Topic& topic, std::string_view reason,
                          bool by_gate) {
  v1::Down item;
  item.mutable_revoked()->set_topic(topic.name);
  item.mutable_revoked()->set_reason(std::string(reason));
  item.mutable_revoked()->set_by_gate(by_gate);
  parts_.downlinks.Send(id, item);
}

// Cut-offs, and closing sockets.

void Evictor::ApplyCutOff(const CutOff& cut_off, Closing closing, v1::Closings& closings) {
  parts_.cut_offs.Add(cut_off);
  const CutOffTimes times = CutOffTimes::Of(cut_off);
  for (const ConnectionId id : Registry::Ids(parts_.registry.SocketsOf(cut_off.user()).members)) {
    const v1::Principal& who = parts_.registry.Find(id)->who;
    const std::string& session = who.details().session();
    const bool of_session = !cut_off.session().empty();
    if (of_session && !session.empty() && session != cut_off.session()) continue;
    const bool covered = of_session ? times.EndsSessionOf(who) : times.Follows(who);
    if (!covered && closing != Closing::kAll) continue;
    if (!cut_off.tenant().empty()) {
      TakeTenant(id, cut_off.tenant());
      continue;
    }
    // The cut-off itself keeps a covered socket from being restored.
    if (!covered) parts_.closed.KeepClosed(id, v1::REFUSAL_REMOVED);
    Disconnect(id, v1::REFUSAL_REMOVED, closings);
  }
}

void Evictor::Disconnect(ConnectionId id, v1::Refusal refusal, v1::Closings& closings) {
  const Registry::Socket* socket = parts_.registry.Find(id);
  if (socket == nullptr) return;
  closings.set_sockets(closings.sockets() + 1);
  if (socket->who.details().session().empty()) closings.set_without_session(true);
  disconnected_.Write({socket->who.user(), id.ToString(), {}, "removed"});
  AfterReply after_reply;
  parts_.sockets.Close(id, "removed", after_reply);
  parts_.downlinks.Refuse(id, refusal);
}

}  // namespace belfry
