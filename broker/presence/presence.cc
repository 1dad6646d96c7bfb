#include "broker/presence/presence.h"

#include <fmt/format.h>
#include <functional>
#include <optional>
#include <utility>

#include "broker/sockets/registry/listing.h"
#include "common/base/json.h"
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

Presence::Presence(const Parts& parts) : parts_(parts) {
  parts.routing.ReceivePresence({
      .member_changed = std::bind_front(&Presence::OnRemoteChange, this),
      .members_replaced = std::bind_front(&Presence::OnRemoteMembers, this),
      .forget = [this](const std::string& topic) { remote_.Forget(topic); },
      .list_members = std::bind_front(&Presence::LocalMembers, this),
  });
  parts.peers.OnSessionEnd(std::bind_front(&Presence::OnPeerLost, this));
}

// This broker's members.

void Presence::OnJoined(ConnectionId id, const Topic& topic, bool skip_joiner,
                        AfterReply& after_reply) {
  Announce(/*joined=*/true, id, topic, CountMembers(topic.name), skip_joiner, after_reply);
}

void Presence::OnRestored(ConnectionId id, const Topic& topic) {
  remote_.NoteLocal(topic.name, id, /*holds=*/true);
}

void Presence::OnLeaving(ConnectionId id, const Topic& topic, AfterReply& after_reply) {
  Announce(/*joined=*/false, id, topic, CountMembers(topic.name) - 1, /*skip_member=*/true,
           after_reply);
}

void Presence::AnnounceRestorations(const std::string& topic) {
  parts_.publisher.AnnounceMembersChanged(topic);
  if (!parts_.peers.joined()) return;
  parts_.scheduler.After({}, [this, topic] {
    v1::PeerItem item;
    *item.mutable_room() = LocalMembers(topic);
    parts_.routing.ForwardPresence({TopicKind::kNamespaced, topic}, item);
  });
}

void Presence::Announce(bool joined, ConnectionId id, const Topic& topic, size_t count,
                        bool skip_member, AfterReply& after_reply) {
  const v1::Principal& who = parts_.registry.Find(id)->who;
  if (IsGuest(who)) return;
  v1::PeerItem item;
  v1::MemberChange& change = *item.mutable_member();
  change.set_topic(topic.name);
  change.set_joined(joined);
  *change.mutable_member() = MemberOf(id, who.user());
  // Then its gateway is moving between brokers, and the list of members stays the same.
  const bool claimed_elsewhere = remote_.NoteLocal(topic.name, id, joined);
  after_reply.Add([=, this, item = std::move(item)] {
    parts_.routing.ForwardPresence(topic, item);
    if (claimed_elsewhere) return;
    Draft draft = PresenceEvent(topic, item.member(), count);
    if (skip_member) draft.Exclude(id);
    parts_.publisher.DeliverLocally(draft);
  });
}

// Listing.

v1::MembersResponse Presence::FirstMembers(const Topic& topic) const {
  v1::MembersResponse page = *ListMembers(parts_.registry, topic, kMaxPageSize, "");
  v1::MembersResponse remote = remote_.FirstPage(topic.name);
  MergePages(page, remote, kMaxPageSize);
  return page;
}

size_t Presence::CountMembers(std::string_view topic) const {
  return parts_.registry.Subscribers(topic).members.size() + remote_.Count(topic);
}

v1::Room Presence::LocalMembers(const std::string& topic) const {
  v1::Room room;
  room.set_topic(topic);
  // A peer's namespace may have presence where this broker's has none. It would hear of no leave.
  if (const auto own = parts_.rules.Parse(topic); !own.ok() || !own->space.presence) return room;
  for (const ConnectionId id : parts_.registry.Subscribers(topic).members) {
    *room.add_members() = MemberOf(id, parts_.registry.Find(id)->who.user());
  }
  return room;
}

// Other brokers' members.

void Presence::OnRemoteChange(BrokerId peer, const v1::MemberChange& change) {
  const std::optional<ConnectionId> id = ConnectionId::Parse(change.member().connection());
  if (!id || !(change.joined() ? remote_.Add(peer, change.topic(), change.member())
                               : remote_.Remove(peer, change.topic(), *id))) {
    return;
  }
  const Downlinks::ChargeScope charge(parts_.downlinks, change.member().user());
  Draft draft =
      PresenceEvent({TopicKind::kNamespaced, change.topic()}, change, CountMembers(change.topic()));
  parts_.publisher.DeliverLocally(draft);
}

void Presence::OnRemoteMembers(BrokerId peer, const v1::Room& room) {
  if (remote_.Replace(peer, room)) parts_.publisher.AnnounceMembersChanged(room.topic());
}

void Presence::OnPeerLost(BrokerId peer) {
  v1::Room empty;
  for (std::string& topic : remote_.Topics()) {
    empty.set_topic(std::move(topic));
    OnRemoteMembers(peer, empty);
  }
}

}  // namespace belfry
