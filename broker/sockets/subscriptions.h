#pragma once

#include <string_view>

#include "broker/access/permits.h"
#include "broker/publish/publisher.h"
#include "broker/sockets/registry/registry.h"
#include "broker/presence/remote_members.h"
#include "common/protocol/topic.h"

namespace belfry {

// The one way to change the registry, so that no change goes unannounced: presence topics carry
// member_joined and member_left, admin:connections carries every open and close, and other brokers
// learn what this one wants.
//
// Announcements are held in the publisher. Send any reply first, then call Publisher::SendHeld.
class Membership {
 public:
  struct Joining {
    bool by_backend = false;
    // It held the topic, suspended. The caller announces that with a gap, not a join.
    bool restored = false;
    // It is about to get a list of members that has it already.
    bool knows = false;
  };

  Membership(const TopicRules& rules, Registry& registry, Permits& permits, Publisher& publisher,
             Replicator& replicator)
      : rules_(rules),
        registry_(registry),
        permits_(permits),
        publisher_(publisher),
        replicator_(replicator) {}

  // The topics that a socket holds from open to close, as far as other brokers must know them.
  static std::vector<Topic> AutomaticTopics(ConnectionId id, const v1::Principal& who);

  bool Open(ConnectionId id, const v1::Principal& who, bool restored);
  // Does nothing if `id` is not open.
  void Close(ConnectionId id, std::string_view reason);
  // A socket's own automatic topics count as held.
  Registry::Outcome Join(ConnectionId id, const Topic& topic, Joining how);
  void Leave(ConnectionId id, const Topic& topic);

  // The first members of a presence topic, on all brokers.
  v1::MembersResponse FirstMembers(const Topic& topic) const;

  // Other brokers' members. Each broker makes the events for its own sockets, so their counts
  // always agree with its lists. These hold nothing back.
  void OnRemoteChange(uint64_t broker, const Topic& topic, const v1::MemberChange& change);
  void OnRemoteRoom(uint64_t broker, const v1::Room& room);
  void DropRemote(uint64_t broker);
  // For a topic that this broker no longer wants.
  void ForgetRemote(std::string_view topic) { remote_.Forget(topic); }

 private:
  size_t Count(std::string_view topic) const;
  // `count` is that of the members afterwards, unless another broker claims the socket too.
  void AnnounceMember(bool joined, ConnectionId id, const Topic& topic, size_t count,
                      bool to_itself);
  void AnnounceConnection(std::string_view event, ConnectionId id, std::string_view last_field);

  const TopicRules& rules_;
  Registry& registry_;
  Permits& permits_;
  Publisher& publisher_;
  Replicator& replicator_;
  RemoteMembers remote_{registry_};
};

}  // namespace belfry
