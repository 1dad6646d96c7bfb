#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "belfry/v1/link.pb.h"
#include "broker/bus/downlinks.h"
#include "broker/bus/draft.h"
#include "broker/bus/receipts.h"
#include "broker/bus/registry.h"
#include "broker/bus/watchers.h"

namespace belfry {

// Encodes a publication once, and queues it for each gateway and watcher that wants it.
class Publisher {
 public:
  using Report = std::function<void(const v1::PublishResponse&)>;

  Publisher(const Registry& registry, Downlinks& downlinks, Receipts& receipts, Watchers& watchers)
      : registry_(registry), downlinks_(downlinks), receipts_(receipts), watchers_(watchers) {}

  // The pairs of socket and topic that `draft` would reach now.
  uint32_t Count(Draft& draft);

  struct Sent {
    uint32_t subscribers;
    uint64_t receipt;  // What `report` waits for, or 0.
  };
  // `report`, if set, is called once, perhaps at once.
  Sent Send(Draft& draft, const Report& report = nullptr);

  // For what must follow the reply that is being made: Later holds it, and SendHeld sends it.
  void Later(Draft draft, Report report = nullptr);
  void SendHeld();

  // Whether anybody has subscribed to `topic` or watches it.
  bool Wanted(std::string_view topic) const;

  // Gives a gap to the members and watchers of a topic whose members change without events.
  void AnnounceMembersChanged(const std::string& topic);

  uint64_t published() const { return published_; }

 private:
  struct Held {
    Draft draft;
    Report report;
  };

  // Adds a topic's sockets to `deliveries_` and returns how many they are.
  uint32_t Tally(const Topic& topic, ConnectionId excluded);

  const Registry& registry_;
  Downlinks& downlinks_;
  Receipts& receipts_;
  Watchers& watchers_;
  std::vector<Held> held_;
  uint64_t published_ = 0;

  // For the publication in hand. Members only so that their memory is used again.
  Receipts::Counts deliveries_;
  std::string encoded_;
};

}  // namespace belfry
