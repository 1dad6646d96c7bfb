#include "broker/sockets/refresher.h"

#include <utility>

namespace belfry {

void Refresher::LoadCutOffs(std::string_view ticket, std::function<void()> done) {
  const v1::Principal* who = parts_.tickets.Find(ticket, parts_.clock.now());
  who == nullptr ? done() : parts_.cut_offs.Load(*who, std::move(done));
}

std::vector<Permits::Handle> Refresher::PermitsToRenew(ConnectionId id,
                                                       std::string_view ticket) const {
  std::vector<Permits::Handle> permits;
  if (!FlawOf(id, ticket, parts_.clock.now()).empty()) return permits;
  for (const auto& [name, subscription] : parts_.registry.Find(id)->topics) {
    if (subscription.permit) permits.push_back(subscription.permit);
  }
  return permits;
}

Verdict Refresher::Run(ConnectionId id, std::string_view ticket, v1::Result& result,
                       AfterReply& after_reply) {
  const Now now = parts_.clock.now();
  if (const std::string_view flaw = FlawOf(id, ticket, now); !flaw.empty()) {
    result.set_detail(std::string(flaw));
    return {v1::REFUSAL_INVALID, flaw};
  }
  const v1::Principal& holder = *parts_.tickets.Find(ticket, now);
  if (parts_.cut_offs.Judge(holder) != CutOffCache::Standing::kValid) return kUndecided;
  const v1::Principal& who = *result.mutable_refreshed() =
      parts_.cut_offs.WithoutLostTenants(holder);
  parts_.tickets.Spend(ticket);
  parts_.registry.Refresh(id, who);
  for (const Topic& topic : parts_.evictor.TopicsHeldByCredentials(id)) {
    const Verdict verdict = MaySubscribe(who, topic, nullptr);
    if (!verdict.allowed())
      parts_.evictor.EvictInReply(id, topic, nullptr, verdict, result, after_reply);
  }
  return {};
}

std::string_view Refresher::FlawOf(ConnectionId id, std::string_view ticket, Now now) const {
  const v1::Principal* who = parts_.tickets.Find(ticket, now);
  if (who == nullptr || parts_.cut_offs.Judge(*who) == CutOffCache::Standing::kEnded) {
    return "the ticket is unknown, used or expired";
  }
  return who->user() == parts_.registry.Find(id)->who.user() ? "" : "the ticket is another user's";
}

}  // namespace belfry
