#include "broker/sockets/sockets.h"

#include <fmt/format.h>

#include "broker/access/gates.h"
#include "common/base/json.h"
#include "common/protocol/principal.h"

namespace belfry {

std::vector<Topic> Sockets::AutomaticTopics(ConnectionId id, const v1::Principal& who) {
  std::vector<Topic> topics{{TopicKind::kConnection, ConnectionTopic(id)}};
  if (!IsGuest(who)) topics.push_back({TopicKind::kNotifications, NotificationsTopic(who.user())});
  return topics;
}

bool Sockets::Open(ConnectionId id, const v1::Principal& who, bool restored,
                   AfterReply& after_reply) {
  if (!parts_.registry.Open(id, who)) return false;
  for (const Topic& topic : AutomaticTopics(id, who)) parts_.routing.Retain(topic);
  AnnounceToAdmins("connection_opened", id, fmt::format(R"("restored":{})", restored), after_reply);
  return true;
}

void Sockets::Close(ConnectionId id, std::string_view reason, AfterReply& after_reply) {
  const Registry::Socket* socket = parts_.registry.Find(id);
  if (socket == nullptr) return;
  on_close_(id);
  for (const auto& [name, subscription] : socket->topics) {
    const absl::StatusOr<Topic> topic = parts_.rules.Parse(name);
    if (!topic.ok()) continue;
    if (topic->space.presence) parts_.presence.OnLeaving(id, *topic, after_reply);
    parts_.routing.Release(*topic);
  }
  for (const Topic& topic : AutomaticTopics(id, socket->who)) parts_.routing.Release(topic);
  AnnounceToAdmins("connection_closed", id, R"("reason":)" + Quoted(reason), after_reply);
  parts_.registry.Close(id);
}

Registry::SubscribeResult Sockets::Subscribe(ConnectionId id, const Topic& topic,
                                             SubscribeOptions options, AfterReply& after_reply) {
  const Registry::Socket* socket = parts_.registry.Find(id);
  if (socket == nullptr) return Registry::SubscribeResult::kClosed;
  if (topic.automatic() && topic.subject() == socket->who.user()) {
    return Registry::SubscribeResult::kSubscribed;
  }
  const size_t topics_before = socket->topics.size();
  Registry::Subscription subscription{options.by_backend};
  if (NeedsPermit(socket->who, topic)) {
    subscription.permit = parts_.permits.For(socket->who.user(), topic.name);
  }
  const Registry::SubscribeResult result = parts_.registry.Subscribe(id, topic.name, subscription);
  if (socket->topics.size() == topics_before) return result;
  parts_.routing.Retain(topic);
  if (!topic.space.presence) return result;
  options.restored ? parts_.presence.OnRestored(id, topic)
                   : parts_.presence.OnJoined(id, topic, options.lists_members, after_reply);
  return result;
}

void Sockets::Unsubscribe(ConnectionId id, const Topic& topic, AfterReply& after_reply) {
  if (topic.space.presence && parts_.registry.Holds(id, topic.name)) {
    parts_.presence.OnLeaving(id, topic, after_reply);
  }
  if (parts_.registry.Unsubscribe(id, topic.name)) parts_.routing.Release(topic);
}

void Sockets::AnnounceToAdmins(std::string_view event, ConnectionId id,
                               std::string_view last_member, AfterReply& after_reply) {
  const Topic topic{TopicKind::kAdmin, "admin:connections"};
  if (!parts_.publisher.HasSubscribers(topic)) return;
  Draft draft =
      Draft::Own(topic, event,
                 fmt::format(R"({{"user":{},"connection":"{}",{}}})",
                             UserJson(parts_.registry.Find(id)->who), id.ToString(), last_member));
  after_reply.Add([this, draft = std::move(draft)]() mutable { parts_.publisher.Publish(draft); });
}

}  // namespace belfry
