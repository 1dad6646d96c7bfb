#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <vector>

#include "broker/wiring/bus.h"
#include "broker/cluster/removal_log.h"
#include "broker/cluster/lease.h"

namespace belfry {

// A broker's place among those that share its database: its lease, the log of removals, and whether
// it may serve. By itself this is a cluster of one. Cluster adds the sessions with other brokers.
//
// A broker serves while it is sure that no other can serve without its knowledge: while it has its
// lease, or hears from a peer.
class ClusterMember : public Replicator {
 public:
  struct Hooks {
    // Runs in each transaction that takes the lease. Its effects precede serving.
    std::function<void(Transaction&)> prepare;
    // The broker has stopped serving. Whoever receives events from it must be cut off now.
    std::function<void(const absl::Status&)> unready;
    // As in Lease::Hooks.
    std::function<void(const absl::Status&)> fatal;
  };

  // It does not use `bus` until it has the lease.
  ClusterMember(ConnectionPool& pool, Loop& loop, Bus& bus, Metrics& metrics, Lease::Options lease);

  // Before the loop starts.
  virtual void Start(Hooks hooks);
  // After the loop has stopped. If it has `drained`, its peers need announce no gap.
  virtual void Close(bool drained);

  Lease& lease() { return lease_; }

  bool leads() const override { return serving_ && log_.leads(); }
  absl::Status Readiness() const override;

  LogRange Log(Transaction& tx, const v1::Removal& removal) const override;
  void Await(LogRange logged, const Done& done) override { log_.Await(logged, done); }
  void Spread(const std::vector<v1::Removal>& removals, const Done& done) override {
    log_.Spread(removals, done);
  }

 protected:
  // While this fails, the lease is not taken.
  virtual absl::Status Hindrance() { return absl::OkStatus(); }
  // Whether it has been without NATS for some time. For any thread.
  virtual bool apart() const { return false; }
  // The lease has been taken or renewed.
  virtual void OnLeased() {}
  // The other brokers that hold a lease, after each reading of the log.
  virtual void OnRoster(const std::vector<BrokerId>&) {}
  virtual void Broadcast(const v1::PeerItem&) {}
  // Whether it is still waiting for its first sessions with them.
  virtual bool joining() const { return false; }
  virtual bool hears_peers() const { return false; }

  // Call when joining() or hears_peers() may have changed.
  void ReviewReadiness();

  RemovalLog& log() { return log_; }
  const RemovalLog& log() const { return log_; }

 private:
  void SetUnready(const absl::Status& why);

  Hooks hooks_;
  Lease lease_;
  RemovalLog log_;
  Gauge& lease_gauge_;
  bool caught_up_ = false;  // The log has been current since the lease was last taken.
  bool has_served_ = false;
  std::atomic<bool> serving_ = false;
  mutable std::mutex mutex_;
  absl::Status unready_;  // Guarded by `mutex_`.
};

}  // namespace belfry
