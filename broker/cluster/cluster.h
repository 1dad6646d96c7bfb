#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "broker/cluster/leadership.h"
#include "broker/cluster/peers.h"
#include "broker/cluster/removal_log.h"
#include "broker/cluster/routing.h"

namespace belfry {

// A broker's membership of its cluster, for the wiring, which hands each of the four parts to those
// who need it. The cluster knows nothing of the rest of the broker, and is made before it.
//
// This base class serves a broker without a database.
class Cluster {
 public:
  struct Hooks {
    // Runs in each transaction that takes the lease. Its effects precede serving.
    std::function<void(Transaction&)> on_lease_taken;
    // The broker has stopped serving. Whoever receives events from it must be cut off now.
    std::function<void(const absl::Status&)> on_unready;
    // The broker must stop: it cannot use its database or transport, or another has taken over.
    std::function<void(const absl::Status&)> on_fatal;
  };

  virtual ~Cluster() = default;

  virtual Routing& routing() { return no_routing_; }
  virtual Peers& peers() { return no_peers_; }
  virtual RemovalLog& removal_log() { return no_log_; }
  virtual Leadership& leadership() { return sole_leader_; }

  // Call it before the loop starts, once the parts have their listeners.
  virtual void Start(const Hooks& /*hooks*/) {}
  // Whether a responsive peer has yet to be sent some event.
  virtual bool has_unsent_events() const { return false; }
  // Call it after the loop has stopped, and before the listeners are destroyed. It drops every
  // callback that still waits. If the broker has `drained`, its peers need announce no gap.
  virtual void Close(bool /*drained*/) {}

 private:
  Routing no_routing_;
  Peers no_peers_;
  RemovalLog no_log_;
  Leadership sole_leader_;
};

}  // namespace belfry
