#pragma once

#include <string_view>

#include "broker/access/permits.h"
#include "broker/bus/publisher.h"
#include "broker/bus/registry.h"
#include "common/topic.h"

namespace belfry {

// The one way to change the registry, so that no change goes unannounced: presence topics carry
// member_joined and member_left, and admin:connections carries every open and close.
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

  Membership(const TopicRules& rules, Registry& registry, Permits& permits, Publisher& publisher)
      : rules_(rules), registry_(registry), permits_(permits), publisher_(publisher) {}

  bool Open(ConnectionId id, const v1::Principal& who, bool restored);
  // Does nothing if `id` is not open.
  void Close(ConnectionId id, std::string_view reason);

  // A socket's own automatic topics count as held.
  Registry::Outcome Join(ConnectionId id, const Topic& topic, Joining how);
  void Leave(ConnectionId id, const Topic& topic);

 private:
  void AnnounceMember(std::string_view event, ConnectionId id, const Topic& topic, size_t count,
                      bool to_itself);
  void AnnounceConnection(std::string_view event, ConnectionId id, std::string_view last_field);

  const TopicRules& rules_;
  Registry& registry_;
  Permits& permits_;
  Publisher& publisher_;
};

}  // namespace belfry
