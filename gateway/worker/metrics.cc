#include "gateway/worker/metrics.h"

namespace belfry {

SocketMetrics::SocketMetrics(Metrics& metrics)
    : connections(metrics.AddGauge("belfry_gateway_connections", "Open WebSockets.")),
      mailbox_bytes(
          metrics.AddGauge("belfry_gateway_mailbox_bytes", "Unsent bytes in all mailboxes.")),
      deliveries(metrics.AddCounter("belfry_gateway_deliveries_total",
                                    "Events that a socket's mailbox took.")),
      drops(
          metrics.AddCounter("belfry_gateway_drops_total", "Events that a full mailbox refused.")),
      gaps(metrics.AddCounter("belfry_gateway_gaps_total", "rt.gap frames.")),
      abandoned_handshakes(
          metrics.AddCounter("belfry_gateway_abandoned_handshakes_total",
                             "Connections closed for MAX_HANDSHAKES, or to free a file.")),
      publish_to_send(metrics.AddLatency("belfry_gateway_publish_to_send_seconds",
                                         "From the broker's queue to the sockets, less the "
                                         "network, for the oldest item of each batch of events.")) {
  for (size_t i = 0; i < closes.size(); ++i) {
    closes.at(i) =
        &metrics.AddCounter("belfry_gateway_closes_total", "WebSockets that have ended.",
                            {{"reason", std::string(Describe(static_cast<CloseReason>(i)).name)}});
  }
}

}  // namespace belfry
