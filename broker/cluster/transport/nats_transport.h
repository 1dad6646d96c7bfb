#pragma once

#include <chrono>
#include <memory>

#include "broker/cluster/transport/nats_options.h"
#include "broker/cluster/transport/transport.h"

namespace belfry {

class Metrics;

inline constexpr TransportTuning kNatsTuning{
    .tick = std::chrono::milliseconds(100),
    .down_after = std::chrono::seconds(2),
    .heartbeat_ticks = 2,
    .unresponsive_ticks = 6,
    .session_timeout_ticks = 20,
    .forget_ticks = 30,
    .first_gap_ticks = 100,
    .gap_interval_ticks = 600,
    .confirmation_ticks = 5,
    .members_ticks = 40,
    .join_ticks = 30,
    .join_while_down_ticks = 4,
    // NATS drops a client that is 64 MB behind. This leaves room for a burst from many peers.
    .window_bytes = uint64_t{2} << 20,
    .max_queued_bytes = size_t{256} << 20,
};

// A transport through core NATS, with one subject for each broker. `options` must name a server.
std::unique_ptr<Transport> NewNatsTransport(NatsOptions options, Metrics& metrics);

}  // namespace belfry
