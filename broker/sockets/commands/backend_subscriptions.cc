#include "broker/sockets/commands/backend_subscriptions.h"

#include <vector>

namespace belfry {

BackendSubscriptions::Changed BackendSubscriptions::Subscribe(ConnectionId id, Topic topic) {
  const std::vector topics{topic};
  const InterestHold hold = co_await Future<InterestHold>::FromCallback(
      &Routing::Subscribe, parts_.routing, topics, Routing::Subscriber::kSocket);
  if (!parts_.downlinks.Has(id.gateway)) {
    co_return absl::UnavailableError("the socket's gateway has lost its link; call again");
  }
  if (absl::Status routed = parts_.rules.CheckStillRouted(topic); !routed.ok()) co_return routed;
  co_return co_await Assign(id, topic);
}

BackendSubscriptions::Changed BackendSubscriptions::Unsubscribe(ConnectionId id, Topic topic) {
  if (parts_.registry.Find(id) == nullptr) co_return KeepClosed(id);
  const absl::StatusOr<v1::Outcome> outcome = co_await Withdraw(id, topic);
  if (outcome.ok()) parts_.commands.ConfirmWithdrawal(id, topic.name);
  co_return outcome;
}

BackendSubscriptions::Changed BackendSubscriptions::Assign(ConnectionId id, const Topic& topic) {
  AfterReply after_reply;
  switch (parts_.sockets.Subscribe(id, topic, {.by_backend = true}, after_reply)) {
    case Registry::SubscribeResult::kClosed:
      return Changed::Ready(KeepClosed(id));
    case Registry::SubscribeResult::kSocketLimit:
      return Changed::Ready(v1::OUTCOME_PEER_LIMIT);
    case Registry::SubscribeResult::kBrokerLimit:
      return Changed::Ready(v1::OUTCOME_HUB_LIMIT);
    case Registry::SubscribeResult::kSubscribed:
      break;
  }
  // It is one of the socket's automatic topics, which the gateway has already.
  if (!parts_.registry.Holds(id, topic.name)) return Changed::Ready(v1::OUTCOME_SUBSCRIBED);
  v1::Down item;
  item.set_assigned(topic.name);
  return SendAndConfirm(id, item, v1::OUTCOME_SUBSCRIBED);
}

BackendSubscriptions::Changed BackendSubscriptions::Withdraw(ConnectionId id, const Topic& topic) {
  AfterReply after_reply;
  parts_.sockets.Unsubscribe(id, topic, after_reply);
  parts_.commands.Withdraw(id, topic.name);
  // Sent even if the registry did not have the topic, since the gateway may be about to restore it.
  v1::Down item;
  item.mutable_revoked()->set_topic(topic.name);
  item.mutable_revoked()->set_reason("unsubscribed");
  return SendAndConfirm(id, item, v1::OUTCOME_UNSUBSCRIBED);
}

BackendSubscriptions::Changed BackendSubscriptions::SendAndConfirm(ConnectionId id, v1::Down& item,
                                                                   v1::Outcome outcome) {
  return Changed::FromCallback([&](const auto& done) {
    const auto on_receipt = [outcome, done](const v1::Delivery& delivery) {
      if (delivery.unconfirmed() == 0) return done(outcome);
      done(absl::UnavailableError("the socket's gateway did not confirm it; call again"));
    };
    item.set_receipt(parts_.receipts.Await({{id.gateway, 1}}, on_receipt));
    parts_.downlinks.Send(id, item);
  });
}

v1::Outcome BackendSubscriptions::KeepClosed(ConnectionId id) {
  parts_.closed.KeepClosed(id, v1::REFUSAL_UNAVAILABLE);
  return v1::OUTCOME_CLOSED;
}

}  // namespace belfry
