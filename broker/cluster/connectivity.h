#pragma once

#include <vector>

#include "absl/status/status.h"
#include "broker/cluster/broker_id.h"

namespace belfry {

// How well a broker is connected to its peers, which bears on whether it may take its lease and
// whether it may serve. This base class serves a broker that has no transport.
class Connectivity {
 public:
  virtual ~Connectivity() = default;

  // While this fails, the broker does not try to take its lease.
  virtual absl::Status MayTakeLease() { return absl::OkStatus(); }
  // The lease has been taken or renewed.
  virtual void OnLeaseHeld() {}
  // A reading of the removal log has found that these other brokers hold a lease.
  virtual void OnLeaseHolders(const std::vector<BrokerId>& /*others*/) {}

  // Whether the transport has been disconnected for longer than a reconnection should take.
  virtual bool transport_down() const { return false; }
  // Whether the broker is still waiting for its first sessions with its peers.
  virtual bool joining() const { return false; }
  // Whether some peer has been heard lately.
  virtual bool hears_peers() const { return false; }
};

}  // namespace belfry
