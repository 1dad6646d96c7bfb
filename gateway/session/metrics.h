#pragma once

#include <array>

#include "common/runtime/metrics.h"
#include "gateway/session/close_reason.h"

namespace belfry {

// What the workers count. Each adds its share once a turn.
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
