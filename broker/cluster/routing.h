#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "belfry/v1/peer.pb.h"
#include "broker/cluster/peers.h"
#include "common/base/clock.h"
#include "common/base/hold.h"
#include "common/protocol/topic.h"

namespace belfry {

// Keeps this broker subscribed, at its peers, to some topics.
using InterestHold = Hold<struct Interest>;

// Carries publications, and changes of presence, to the peers that have an interest in their
// topics. Each peer gets them in the order of the calls. Delivery to this broker's own sockets
// never passes here.
//
// This base class serves a broker that has no peers. It belongs to the broker's loop. Each callback
// for an answer is called once, perhaps before the call that took it returns.
class Routing {
 public:
  virtual ~Routing() = default;

  // This broker's interests.

  enum class Subscriber : uint8_t { kSocket, kWatcher };

  // From the call of `ready`, and while its hold lasts, whatever a peer publishes on `topics`
  // either arrives here or is followed by a gap.
  virtual void Subscribe(const std::vector<Topic>& /*topics*/, Subscriber /*subscriber*/,
                         const std::function<void(const InterestHold&)>& ready) {
    ready({});
  }
  // Count a socket's subscription, at less cost than a hold. Call Retain while a hold on the topic
  // lasts, and Release once for each Retain.
  virtual void Retain(const Topic& /*topic*/) {}
  virtual void Release(const Topic& /*topic*/) {}

  // How many topics have subscribers here and at no peer with a lower id, so that the sum over all
  // brokers counts each topic once. Empty for a broker that has no peers.
  struct TopicCount {
    uint32_t topics;
    bool estimated;
  };
  virtual std::optional<TopicCount> CountOwnTopics() const { return std::nullopt; }

  // Sending.

  struct Demand {
    bool wanted = false;   // Some peer has a socket or a watcher for the topic, or may have.
    uint32_t brokers = 0;  // The peers that are known to have a socket for it.
  };
  virtual Demand DemandFor(const Topic& /*topic*/) const { return {}; }
  // Whether publishers must wait, because a peer is behind.
  virtual bool congested() const { return false; }

  // Overwrites the publication's own list of topics. `report`, if set, gets the peers' delivery
  // reports within `timeout`.
  virtual void Forward(const std::vector<Topic>& /*topics*/, v1::Publication& /*publication*/,
                       Duration /*timeout*/, const Peers::OnReplies& report) {
    if (report) report({});
  }
  // `item` is a MemberChange or a Room.
  virtual void ForwardPresence(const Topic& /*topic*/, const v1::PeerItem& /*item*/) {}

  // Receiving. Call these two before the loop starts.

  struct EventReceiver {
    // Takes a peer's publication, which it may swap out. `report`, if set, must be called within
    // `timeout`.
    std::function<void(v1::Publication&, Duration timeout,
                       const std::function<void(const v1::PublishResponse&)>& report)>
        deliver;
    // A peer's events on this topic, or on any topic, may have been lost.
    std::function<void(const Topic&)> missed;
    std::function<void()> missed_all;
    // Calls `step` in turn with local publishers, until it returns true.
    std::function<void(std::function<bool()> step)> schedule;
    // Whether this broker's gateways and watchers can take another event.
    std::function<bool()> has_room;
    // congested() may have turned false.
    std::function<void()> uncongested;
  };
  virtual void ReceiveEvents(const EventReceiver& /*receiver*/) {}

  // It hears only of the presence topics that this broker has an interest in.
  struct PresenceReceiver {
    std::function<void(BrokerId, const v1::MemberChange&)> member_changed;
    // Replaces all of that peer's members of one topic.
    std::function<void(BrokerId, const v1::Room&)> members_replaced;
    // This broker's interest in the topic has ended.
    std::function<void(const std::string& topic)> forget;
    // This broker's own members of a topic, for a peer that has taken an interest in it.
    std::function<v1::Room(const std::string& topic)> list_members;
  };
  virtual void ReceivePresence(const PresenceReceiver& /*receiver*/) {}
};

}  // namespace belfry
