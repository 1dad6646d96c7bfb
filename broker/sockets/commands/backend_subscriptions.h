#pragma once

#include "absl/status/statusor.h"
#include "belfry/v1/bus.pb.h"
#include "belfry/v1/link.pb.h"
#include "broker/auth/closed_sockets.h"
#include "broker/cluster/routing.h"
#include "broker/gateways/downlinks.h"
#include "broker/gateways/receipts.h"
#include "broker/sockets/commands/command_queue.h"
#include "broker/sockets/registry/registry.h"
#include "broker/sockets/sockets.h"
#include "common/base/future.h"
#include "common/base/ids.h"
#include "common/protocol/topic.h"

namespace belfry {

// Subscribes and unsubscribes one of this broker's sockets at a backend's request, past every gate.
//
// A change is reported only once the socket's gateway has confirmed it, because it is the gateway
// that restores the socket's topics after a lost link. Unavailable means that it has not confirmed.
class BackendSubscriptions {
 public:
  struct Parts {
    const TopicRules& rules;
    const Registry& registry;
    Sockets& sockets;
    CommandQueue& commands;
    ClosedSockets& closed;
    Downlinks& downlinks;
    Receipts& receipts;
    Routing& routing;
  };

  using Changed = Future<absl::StatusOr<v1::Outcome>>;

  explicit BackendSubscriptions(const Parts& parts) : parts_(parts) {}

  Changed Subscribe(ConnectionId id, Topic topic);
  Changed Unsubscribe(ConnectionId id, Topic topic);

 private:
  // These two change the registry and tell the gateway, in one step.
  Changed Assign(ConnectionId id, const Topic& topic);
  Changed Withdraw(ConnectionId id, const Topic& topic);
  // Gives `outcome` once the gateway has confirmed `item`.
  Changed SendAndConfirm(ConnectionId id, v1::Down& item, v1::Outcome outcome);
  // The socket may only be waiting to be restored, so this makes the answer true.
  v1::Outcome KeepClosed(ConnectionId id);

  Parts parts_;
};

}  // namespace belfry
