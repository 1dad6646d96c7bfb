#pragma once

#include <functional>
#include <vector>

#include "absl/status/status.h"
#include "broker/cluster/connectivity.h"
#include "broker/cluster/mesh/mesh.h"
#include "broker/cluster/mesh/mesh_routing.h"
#include "broker/cluster/transport/transport.h"
#include "common/base/clock.h"
#include "common/runtime/metrics.h"

namespace belfry {

class Loop;

// Runs the mesh, by feeding it the transport's messages, ticks and the list of lease holders. It
// also decides when a new broker has joined. The mesh stays silent until the broker first holds its
// lease.
class MeshConnectivity final : public Connectivity {
 public:
  // These are called on the loop.
  struct ConnectivityHooks {
    // Gives StoredRemovalLog::current().
    std::function<bool()> log_is_current;
    // joining() or hears_peers() may have changed.
    std::function<void()> on_change;
    // The transport has given up, so the broker must stop.
    std::function<void(const absl::Status&)> on_fatal;
  };

  MeshConnectivity(Transport& transport, Mesh& mesh, MeshRouting& routing, Loop& loop,
                   Metrics& metrics);

  // Starts the transport. Call this before the loop starts.
  void Start(ConnectivityHooks hooks);
  // Call this when a session has become synced.
  void ReviewPeers();

  absl::Status MayTakeLease() override;
  void OnLeaseHeld() override;
  void OnLeaseHolders(const std::vector<BrokerId>& others) override;

  bool transport_down() const override { return transport_down_; }
  bool joining() const override { return !has_joined_; }
  bool hears_peers() const override { return mesh_.hears_peers(); }

 private:
  void Tick();
  void ReviewTransport();

  Transport& transport_;
  Mesh& mesh_;
  MeshRouting& routing_;
  Loop& loop_;
  ConnectivityHooks hooks_;

  bool has_held_lease_ = false;
  bool knows_lease_holders_ = false;
  int joining_ticks_ = 0;
  bool has_joined_ = false;
  Time connected_at_ = Clock::now();  // When the transport was last seen connected, or was made.
  bool transport_down_ = false;
  // The broker has had neither a lease nor a peer. A new broker could not know of it then, and so
  // may have published without sending it the events.
  bool was_isolated_ = false;

  Gauge& reachable_gauge_;
  Gauge& unreachable_gauge_;
  Counter& losses_counter_;
};

}  // namespace belfry
