#include "broker/sockets/refresher.h"

namespace belfry {

std::vector<Permits::Handle> Refresher::PermitsToRenew(ConnectionId id,
                                                       std::string_view ticket) const {
  std::vector<Permits::Handle> permits;
  if (!Holder(id, ticket).ok()) return permits;
  for (const auto& [name, subscription] : parts_.registry.Find(id)->topics) {
    if (subscription.permit) permits.push_back(subscription.permit);
  }
  return permits;
}

Verdict Refresher::Run(ConnectionId id, std::string_view ticket, v1::Result& result,
                       AfterReply& after_reply) {
  const absl::StatusOr<v1::Principal> who = Holder(id, ticket);
  if (!who.ok()) {
    result.set_detail(std::string(who.status().message()));
    return {v1::REFUSAL_INVALID, result.detail()};
  }
  parts_.tickets.Spend(ticket);
  parts_.registry.Refresh(id, *who);
  *result.mutable_refreshed() = *who;

  std::vector<Topic> gated;
  for (const auto& [name, subscription] : parts_.registry.Find(id)->topics) {
    // A topic with a permit has been evicted already if it had to be.
    if (subscription.by_backend || subscription.permit) continue;
    if (absl::StatusOr<Topic> topic = parts_.rules.Parse(name); topic.ok()) gated.push_back(*topic);
  }
  for (const Topic& topic : gated) {
    const Verdict verdict = MaySubscribe(*who, topic, nullptr);
    if (!verdict.allowed())
      parts_.evictor.EvictInReply(id, topic, nullptr, verdict, result, after_reply);
  }
  return {};
}

absl::StatusOr<v1::Principal> Refresher::Holder(ConnectionId id, std::string_view ticket) const {
  const v1::Principal* who = parts_.tickets.Find(ticket, parts_.clock.now());
  if (who == nullptr || parts_.lockouts.IsCutOff(*who)) {
    return absl::UnauthenticatedError("the ticket is unknown, used or expired");
  }
  if (who->user() != parts_.registry.Find(id)->who.user()) {
    return absl::UnauthenticatedError("the ticket is another user's");
  }
  return *who;
}

}  // namespace belfry
