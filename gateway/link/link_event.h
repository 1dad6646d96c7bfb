#pragma once

#include <cstdint>
#include <memory>
#include <variant>

#include "belfry/v1/link.pb.h"
#include "common/base/clock.h"

namespace belfry {

// A broker has accepted a new link. It knows nothing of the gateway's sockets yet.
struct LinkEstablished {
  uint64_t epoch;  // Counts the gateway's links, and identifies this one to Link::Send.
  v1::BrokerHello hello;
};

// One message of items has come from the broker.
struct LinkItems {
  // The message's weight returns to the broker as credit when the last copy of this is destroyed.
  std::shared_ptr<const v1::ConnectResponse> response;
  // When the broker queued the first item, as if the network took no time.
  Time queued_at;
};

// The link has ended, and the broker has forgotten the gateway's sockets.
struct LinkLost {};

using LinkEvent = std::variant<LinkEstablished, LinkItems, LinkLost>;

}  // namespace belfry
