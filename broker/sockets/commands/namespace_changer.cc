#include "broker/sockets/commands/namespace_changer.h"

#include <utility>

#include "broker/access/gates.h"

namespace belfry {

void NamespaceChanger::Change(TopicRules next, std::function<void()> done) {
  std::vector<Permits::Handle> to_ask;
  if (!parts_.rules.SubscriptionsHoldUnder(next)) {
    // One scope for all, so that those who leave a room together are not told of each other.
    AfterReply after_all;
    for (const ConnectionId id : parts_.registry.connections()) {
      std::vector<Topic> held;
      for (const auto& [name, subscription] : parts_.registry.Find(id)->topics) {
        if (auto topic = parts_.rules.Parse(name); topic.ok()) held.push_back(*std::move(topic));
      }
      for (const Topic& topic : held) {
        if (Permits::Handle permit = Review(id, topic, next, after_all)) to_ask.push_back(permit);
      }
    }
  }
  parts_.rules = std::move(next);
  parts_.commands.OnNamespacesChanged();
  parts_.watchers.EndIf(std::bind_front(&TopicRules::CheckStillRouted, &parts_.rules));

  parts_.permits.Renew(to_ask, std::move(done));
}

Permits::Handle NamespaceChanger::Review(ConnectionId id, const Topic& before,
                                         const TopicRules& next, AfterReply& after_reply) {
  const absl::StatusOr<Topic> after = next.Parse(before.name);
  if (!after.ok()) {
    const Topic gone{before.kind, before.name, {.presence = before.space.presence}};
    parts_.evictor.Revoke(id, gone, nullptr, {v1::REFUSAL_TOPIC_FORBIDDEN, "unknown_topic"},
                          after_reply);
    return nullptr;
  }
  if (before.space.SubscribesLike(after->space)) return nullptr;

  // The subscription leaves with the presence that it came with.
  Topic leaving = *after;
  leaving.space.presence = before.space.presence;
  const auto& [who, topics] = *parts_.registry.Find(id);
  const bool by_gate = !topics.at(before.name).by_backend;
  const bool needs_permit = NeedsPermit(who, *after);
  const Verdict verdict = by_gate && !needs_permit ? MaySubscribe(who, *after, nullptr) : Verdict();
  const bool in_doubt = by_gate && after->gate() == Gate::kTenant && !parts_.cut_offs.current();
  if (!verdict.allowed()) {
    parts_.evictor.Revoke(id, leaving, nullptr, verdict, after_reply);
    return nullptr;
  }
  if (in_doubt || before.space.presence != after->space.presence) {
    parts_.evictor.Suspend(id, leaving, "namespace_changed", after_reply);
    return nullptr;
  }
  const Permits::Handle permit =
      needs_permit ? parts_.permits.For(who.user(), after->name) : nullptr;
  parts_.registry.SetPermit(id, after->name, permit);
  return by_gate ? permit : nullptr;
}

}  // namespace belfry
