#include "broker/bus/membership.h"

#include <fmt/format.h>

#include "broker/access/gates.h"
#include "common/json.h"
#include "common/principal.h"

namespace belfry {

bool Membership::Open(ConnectionId id, const v1::Principal& who, bool restored) {
  if (!registry_.Open(id, who)) return false;
  AnnounceConnection("connection_opened", id, fmt::format(R"("restored":{})", restored));
  return true;
}

void Membership::Close(ConnectionId id, std::string_view reason) {
  const Registry::Connection* connection = registry_.Find(id);
  if (connection == nullptr) return;
  for (const auto& [name, subscription] : connection->topics) {
    if (const auto topic = rules_.Parse(name); topic.ok() && topic->space.presence) {
      AnnounceMember("member_left", id, *topic, registry_.Subscribers(name).members.size() - 1,
                     /*to_itself=*/false);
    }
  }
  AnnounceConnection("connection_closed", id, R"("reason":)" + Quoted(reason));
  registry_.Close(id);
}

Registry::Outcome Membership::Join(ConnectionId id, const Topic& topic, Joining how) {
  const Registry::Connection* connection = registry_.Find(id);
  if (connection == nullptr) return Registry::Outcome::kClosed;
  if (topic.automatic() && topic.subject() == connection->who.user()) {
    return Registry::Outcome::kSubscribed;
  }
  const size_t held_before = connection->topics.size();
  Registry::Subscription subscription{how.by_backend};
  if (NeedsPermit(connection->who, topic)) {
    subscription.permit = permits_.For(connection->who.user(), topic.name);
  }
  const Registry::Outcome outcome = registry_.Subscribe(id, topic.name, subscription);
  if (connection->topics.size() > held_before && topic.space.presence && !how.restored) {
    AnnounceMember("member_joined", id, topic, registry_.Subscribers(topic.name).members.size(),
                   !how.knows);
  }
  return outcome;
}

void Membership::Leave(ConnectionId id, const Topic& topic) {
  if (registry_.Unsubscribe(id, topic.name) && topic.space.presence) {
    AnnounceMember("member_left", id, topic, registry_.Subscribers(topic.name).members.size(),
                   /*to_itself=*/false);
  }
}

void Membership::AnnounceMember(std::string_view event, ConnectionId id, const Topic& topic,
                                size_t count, bool to_itself) {
  const v1::Principal& who = registry_.Find(id)->who;
  if (IsGuest(who)) return;
  Draft draft = Draft::Own(topic, event,
                           fmt::format(R"({{"user":{},"connection":"{}","count":{}}})",
                                       Quoted(who.user()), id.ToString(), count));
  draft.publication().set_presence(true);
  if (!to_itself) draft.Exclude(id);
  publisher_.Later(std::move(draft));
}

void Membership::AnnounceConnection(std::string_view event, ConnectionId id,
                                    std::string_view last_field) {
  constexpr std::string_view kTopic = "admin:connections";
  if (!publisher_.Wanted(kTopic)) return;
  publisher_.Later(
      Draft::Own({TopicKind::kAdmin, std::string(kTopic)}, event,
                 fmt::format(R"({{"user":{},"connection":"{}",{}}})",
                             UserJson(registry_.Find(id)->who), id.ToString(), last_field)));
}

}  // namespace belfry
