#pragma once

#include <array>

#include "common/runtime/metrics.h"
#include "gateway/session/close_reason.h"

namespace belfry {

// The metrics about sockets, which all workers share. A worker adds up what is frequent, and
// updates the metric once a turn.
struct SocketMetrics {
  explicit SocketMetrics(Metrics& metrics);

  Gauge& connections;
  Gauge& mailbox_bytes;
  Counter& deliveries;
  Counter& drops;
  Counter& gaps;
  Counter& abandoned_handshakes;
  Histogram& publish_to_send;
  std::array<Counter*, static_cast<size_t>(CloseReason::kShutdown) + 1> closes{};
};

}  // namespace belfry
