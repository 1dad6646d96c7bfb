#pragma once

#include <string>
#include <string_view>

#include "belfry/v1/bus.pb.h"
#include "belfry/v1/peer.pb.h"
#include "broker/cluster/peers.h"
#include "broker/cluster/routing.h"
#include "broker/gateways/downlinks.h"
#include "broker/presence/remote_members.h"
#include "broker/publish/after_reply.h"
#include "broker/publish/publisher.h"
#include "broker/sockets/registry/registry.h"
#include "common/base/clock.h"
#include "common/base/ids.h"
#include "common/protocol/topic.h"

namespace belfry {

// Says who is subscribed to a presence topic, on all brokers, and announces each change with
// member_joined or member_left. Guests are never members.
//
// Brokers exchange changes, not events. Each makes the events for its own sockets, so the counts in
// them always agree with the lists that it gives.
class Presence {
 public:
  struct Parts {
    const TopicRules& rules;
    const Registry& registry;
    Publisher& publisher;
    Downlinks& downlinks;
    Routing& routing;
    Peers& peers;
    Scheduler& scheduler;
  };

  explicit Presence(const Parts& parts);

  // Call these two just after the socket has been added to the topic in the registry.

  // With `skip_joiner`, the socket does not get its own event, since its rt.members reply lists it.
  void OnJoined(ConnectionId id, const Topic& topic, bool skip_joiner, AfterReply& after_reply);
  // The socket is back after a lost link. It causes no event; see AnnounceRestorations.
  void OnRestored(ConnectionId id, const Topic& topic);

  // Call this just before the socket is removed from the topic in the registry.
  void OnLeaving(ConnectionId id, const Topic& topic, AfterReply& after_reply);

  // Tells a topic's members, with one gap, that sockets are about to be restored to it. That must
  // happen within the current callback.
  void AnnounceRestorations(const std::string& topic);

  // The first page of the members on all brokers.
  v1::MembersResponse FirstMembers(const Topic& topic) const;

 private:
  size_t CountMembers(std::string_view topic) const;
  v1::Room LocalMembers(const std::string& topic) const;
  // `count` is the number of members afterwards.
  void Announce(bool joined, ConnectionId id, const Topic& topic, size_t count, bool skip_member,
                AfterReply& after_reply);

  void OnRemoteChange(BrokerId peer, const v1::MemberChange& change);
  void OnRemoteMembers(BrokerId peer, const v1::Room& room);
  void OnPeerLost(BrokerId peer);

  Parts parts_;
  RemoteMembers remote_{parts_.registry};
};

}  // namespace belfry
