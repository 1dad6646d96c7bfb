#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "broker/cluster/broker_id.h"
#include "common/base/clock.h"

namespace belfry {

// The timings and sizes that suit one kind of transport. Waits on a peer are counted in ticks and
// not by the clock, so that a broker which was itself frozen blames no peer.
struct TransportTuning {
  Duration tick;
  // A broker whose transport has been disconnected for this long reports it as down.
  Duration down_after;

  // A broker sends each peer a heartbeat this often.
  int heartbeat_ticks;
  // After this much silence a peer is unresponsive, and nobody waits for it.
  int unresponsive_ticks;
  // After this much silence the session with a peer ends.
  int session_timeout_ticks;
  // After this much silence a peer that has no lease is forgotten.
  int forget_ticks;
  // While a peer cannot be reached, a gap is announced after the first wait and then at intervals.
  int first_gap_ticks;
  int gap_interval_ticks;

  // A subscription waits this long for peers to confirm it.
  int confirmation_ticks;
  // A subscription to a presence topic waits this long for peers' members. They queue behind
  // events, which wait while a gateway is at capacity.
  int members_ticks;

  // A new broker waits this long for its peers before it serves without them.
  int join_ticks;
  // If its transport is down, a new broker waits only until its peers have read of its lease.
  int join_while_down_ticks;

  // A lane sends at most this many bytes that the peer has not yet finished with.
  uint64_t window_bytes;
  // A session ends if more than this waits to be sent on one lane.
  size_t max_queued_bytes;
};

// Carries messages between the brokers of a cluster. It may lose any message, and the mesh finds
// that out. It keeps itself connected, on threads of its own, and never blocks a caller.
class Transport {
 public:
  // These are called on the transport's threads.
  struct MessageReceiver {
    std::function<void(std::string message)> receive;
    // The transport has never connected and has given up, because its settings are wrong.
    std::function<void(const absl::Status&)> refused;
  };

  virtual ~Transport() = default;

  // What log lines call the transport, such as "NATS".
  virtual std::string_view name() const = 0;
  virtual const TransportTuning& tuning() const = 0;

  // Connects, and hands `receiver` the messages that are sent to `self`.
  virtual void Start(BrokerId self, MessageReceiver receiver) = 0;
  // Sends the messages that are waiting, and joins the threads.
  virtual void Stop() = 0;

  // Any thread may call the rest.

  // Drops the message if it cannot be sent.
  virtual void Send(BrokerId to, std::string message) = 0;
  virtual bool connected() const = 0;
  // The limit may change with each connection.
  virtual size_t max_message_bytes() const = 0;
};

}  // namespace belfry
