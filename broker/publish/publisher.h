#pragma once

#include <cstdint>
#include <string>

#include "belfry/v1/bus.pb.h"
#include "belfry/v1/link.pb.h"
#include "broker/cluster/routing.h"
#include "broker/gateways/downlinks.h"
#include "broker/gateways/receipts.h"
#include "broker/publish/draft.h"
#include "broker/publish/watchers.h"
#include "broker/sockets/registry/registry.h"
#include "common/base/clock.h"
#include "common/base/ids.h"
#include "common/protocol/topic.h"

namespace belfry {

// Routes a publication: encodes it once, and queues it for each gateway, watcher and other broker
// that has a subscriber. It never waits. Publications from outside come through PublishPipeline,
// and the broker's own small events, such as those of presence, come here directly.
class Publisher {
 public:
  struct Parts {
    const Registry& registry;
    Downlinks& downlinks;
    Receipts& receipts;
    Watchers& watchers;
    Routing& routing;
    BrokerId origin;  // This broker's id, or 0 if it has no peers.
    Scheduler& clock;
  };

  explicit Publisher(const Parts& parts) : parts_(parts) {}

  // Lists in the publication those of its topics that have sockets on this broker. Returns how many
  // pairs of a socket and a topic it would reach now.
  uint32_t ResolveRecipients(Draft& draft);
  // The reply to a publisher who wants no report. To `count` it adds one socket for each other
  // broker that has any.
  v1::PublishResponse Estimate(const Draft& draft, uint32_t count) const;

  // These two return what ResolveRecipients would. The draft's report may be called before they
  // return.
  uint32_t Publish(Draft& draft);
  // Leaves the other brokers out.
  uint32_t DeliverLocally(Draft& draft) { return Deliver(draft, draft.report); }

  // Whether a socket or a watcher, on any broker, may be subscribed to `topic`.
  bool HasSubscribers(const Topic& topic) const;

  // These three send a gap to this broker's sockets and watchers.

  // The members of a presence topic have changed without events.
  void AnnounceMembersChanged(const std::string& topic);
  // Another broker's events on the topic, or on any topic, may have been lost.
  void AnnouncePeerGap(const Topic& topic);
  void AnnouncePeerGapOnAll();

  uint64_t published() const { return published_; }

 private:
  uint32_t Deliver(Draft& draft, const DeliveryReport& report);
  Duration ReportTimeout(const Draft& draft) const;
  // Returns the id that the gateways in `deliveries_` must confirm.
  uint64_t AwaitReceipts(uint32_t subscribers, const DeliveryReport& report, Duration timeout);
  // Adds a topic's sockets to `deliveries_`, and returns how many they are.
  uint32_t Tally(const Topic& topic, ConnectionId excluded);
  void SendGap(const Topic& topic, v1::Down& item);

  Parts parts_;
  uint64_t published_ = 0;

  // For the publication in hand. They are members only so that their memory is used again.
  Receipts::Counts deliveries_;
  std::string encoded_;
};

}  // namespace belfry
