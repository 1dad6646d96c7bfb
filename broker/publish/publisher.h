#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "belfry/v1/link.pb.h"
#include "broker/gateways/downlinks.h"
#include "broker/publish/publication_rules.h"
#include "broker/gateways/receipts.h"
#include "broker/sockets/registry/registry.h"
#include "broker/bus/replicator.h"
#include "broker/publish/watchers.h"
#include "common/protocol/link_terms.h"

namespace belfry {

// Encodes a publication once, and queues it for each gateway, watcher and broker that wants it.
class Publisher {
 public:
  struct Parts {
    const Registry& registry;
    Downlinks& downlinks;
    Receipts& receipts;
    Watchers& watchers;
    Replicator& replicator;
    Scheduler& clock;
  };

  using Report = std::function<void(const v1::PublishResponse&)>;

  explicit Publisher(const Parts& parts) : parts_(parts) {}

  // The pairs of socket and topic that `draft` would reach now on this broker.
  uint32_t Count(Draft& draft);
  // Adds to that count one socket for each other broker that has any.
  v1::PublishResponse Estimate(const Draft& draft, uint32_t count) const;

  // These return what Count would. `report`, if set, is called once, within `patience` and perhaps
  // at once. Deliver leaves the other brokers out.
  uint32_t Send(Draft& draft, const Report& report = nullptr, Duration patience = kAnswerTime);
  uint32_t Deliver(Draft& draft, const Report& report = nullptr, Duration patience = kAnswerTime);

  // For what must follow the reply that is being made: Later holds it, and SendHeld sends it.
  void Later(std::function<void()> send) { held_.push_back(std::move(send)); }
  void SendHeld();

  // Whether anybody, on any broker, may hold `topic` or watch it.
  bool Wanted(const Topic& topic) const;

  // These give a gap to sockets and watchers here.
  // The topic's members have changed without events.
  void AnnounceMembersChanged(const std::string& topic);
  // Another broker's events on the topic, or on any topic, may have been missed.
  void AnnounceMissed(const Topic& topic);
  void AnnounceAllMissed();

  uint64_t published() const { return published_; }

 private:
  // Returns the id that the gateways in `deliveries_` must confirm.
  uint64_t AwaitReceipts(uint32_t subscribers, const Report& report, Duration patience);
  // Adds a topic's sockets to `deliveries_` and returns how many they are.
  uint32_t Tally(const Topic& topic, ConnectionId excluded);
  void SendToHolders(const Topic& topic, v1::Down& item);

  Parts parts_;
  std::vector<std::function<void()>> held_;
  uint64_t published_ = 0;

  // For the publication in hand. Members only so that their memory is used again.
  Receipts::Counts deliveries_;
  std::string encoded_;
};

}  // namespace belfry
