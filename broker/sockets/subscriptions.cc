#include "broker/sockets/subscriptions.h"

#include <fmt/format.h>

#include "broker/access/gates.h"
#include "broker/sockets/registry/listing.h"
#include "common/protocol/principal.h"

namespace belfry {
namespace {

Draft PresenceEvent(const Topic& topic, const v1::MemberChange& change, size_t count) {
  Draft draft = Draft::Own(
      topic, change.joined() ? "member_joined" : "member_left",
      fmt::format(R"({{"user":{},"connection":{},"count":{}}})", Quoted(change.member().user()),
                  Quoted(change.member().connection()), count));
  draft.publication().set_presence(true);
  return draft;
}

}  // namespace

std::vector<Topic> Membership::AutomaticTopics(ConnectionId id, const v1::Principal& who) {
  std::vector<Topic> topics{{TopicKind::kConnection, ConnectionTopic(id)}};
  if (!IsGuest(who)) topics.push_back({TopicKind::kNotifications, NotificationsTopic(who.user())});
  return topics;
}

bool Membership::Open(ConnectionId id, const v1::Principal& who, bool restored) {
  if (!registry_.Open(id, who)) return false;
  for (const Topic& topic : AutomaticTopics(id, who)) replicator_.Retain(topic);
  AnnounceConnection("connection_opened", id, fmt::format(R"("restored":{})", restored));
  return true;
}

void Membership::Close(ConnectionId id, std::string_view reason) {
  const Registry::Connection* connection = registry_.Find(id);
  if (connection == nullptr) return;
  for (const auto& [name, subscription] : connection->topics) {
    const absl::StatusOr<Topic> topic = rules_.Parse(name);
    if (!topic.ok()) continue;
    if (topic->space.presence) AnnounceMember(false, id, *topic, Count(name) - 1, false);
    replicator_.Release(*topic);
  }
  for (const Topic& topic : AutomaticTopics(id, connection->who)) replicator_.Release(topic);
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
  if (connection->topics.size() == held_before) return outcome;
  replicator_.Retain(topic);
  if (!topic.space.presence) return outcome;
  if (how.restored) {
    remote_.NoteLocal(topic.name, id, /*holds=*/true);
  } else {
    AnnounceMember(true, id, topic, Count(topic.name), !how.knows);
  }
  return outcome;
}

void Membership::Leave(ConnectionId id, const Topic& topic) {
  if (!registry_.Unsubscribe(id, topic.name)) return;
  if (topic.space.presence) AnnounceMember(false, id, topic, Count(topic.name), false);
  replicator_.Release(topic);
}

v1::MembersResponse Membership::FirstMembers(const Topic& topic) const {
  v1::MembersResponse page = *ListMembers(registry_, topic, kMaxPageSize, "");
  v1::MembersResponse remote = remote_.FirstPage(topic.name);
  MergePages(page, remote, kMaxPageSize);
  return page;
}

void Membership::OnRemoteChange(uint64_t broker, const Topic& topic,
                                const v1::MemberChange& change) {
  const std::optional<ConnectionId> id = ConnectionId::Parse(change.member().connection());
  if (!id || !(change.joined() ? remote_.Add(broker, topic.name, change.member())
                               : remote_.Remove(broker, topic.name, *id))) {
    return;
  }
  Draft draft = PresenceEvent(topic, change, Count(topic.name));
  publisher_.Deliver(draft);
}

void Membership::OnRemoteRoom(uint64_t broker, const v1::Room& room) {
  if (remote_.Replace(broker, room)) publisher_.AnnounceMembersChanged(room.topic());
}

void Membership::DropRemote(uint64_t broker) {
  v1::Room empty;
  for (std::string& topic : remote_.Topics()) {
    empty.set_topic(std::move(topic));
    OnRemoteRoom(broker, empty);
  }
}

size_t Membership::Count(std::string_view topic) const {
  return registry_.Subscribers(topic).members.size() + remote_.Count(topic);
}

void Membership::AnnounceMember(bool joined, ConnectionId id, const Topic& topic, size_t count,
                                bool to_itself) {
  const v1::Principal& who = registry_.Find(id)->who;
  if (IsGuest(who)) return;
  v1::MemberChange change;
  change.set_joined(joined);
  *change.mutable_member() = MemberOf(id, who.user());
  const bool claimed_elsewhere = remote_.NoteLocal(topic.name, id, joined);
  publisher_.Later([=, this] {
    replicator_.TellMemberChange(topic, change);
    if (claimed_elsewhere) return;
    Draft draft = PresenceEvent(topic, change, count);
    if (!to_itself) draft.Exclude(id);
    publisher_.Deliver(draft);
  });
}

void Membership::AnnounceConnection(std::string_view event, ConnectionId id,
                                    std::string_view last_field) {
  const Topic topic{TopicKind::kAdmin, "admin:connections"};
  if (!publisher_.Wanted(topic)) return;
  Draft draft =
      Draft::Own(topic, event,
                 fmt::format(R"({{"user":{},"connection":"{}",{}}})",
                             UserJson(registry_.Find(id)->who), id.ToString(), last_field));
  publisher_.Later([this, draft = std::move(draft)]() mutable { publisher_.Send(draft); });
}

}  // namespace belfry
