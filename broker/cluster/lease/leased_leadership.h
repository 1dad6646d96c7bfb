#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <vector>

#include "absl/status/status.h"
#include "broker/cluster/connectivity.h"
#include "broker/cluster/leadership.h"
#include "broker/cluster/lease/lease.h"
#include "broker/cluster/lease/stored_removal_log.h"
#include "common/runtime/metrics.h"

namespace belfry {

// Decides whether a broker with a database may serve, from its lease, its reading of the removal
// log and its connection to its peers. It also passes the news of each of those three to the
// others.
//
// A broker serves only while it is sure that no other can serve without its knowledge: while its
// lease has not run out, or while it hears from a peer.
class LeasedLeadership final : public Leadership, LeaseObserver, RemovalLogObserver {
 public:
  using OnError = std::function<void(const absl::Status&)>;

  LeasedLeadership(Lease& lease, StoredRemovalLog& log, Connectivity& connectivity,
                   Metrics& metrics);

  // Starts the lease and the log. Cluster::Hooks describes the arguments.
  void Start(OnError on_unready, OnError on_fatal);
  // Call this when the connectivity may have changed.
  void ReviewReadiness();

  absl::Status Readiness() const override;
  bool is_leader() const override { return serving_ && log_.leads(); }
  BrokerHealth health() const override;

 private:
  absl::Status MayTakeLease() override { return connectivity_.MayTakeLease(); }
  LeaseReport Report() const override { return {log_.reported(), connectivity_.transport_down()}; }
  void OnLeaseTaken(uint64_t log_end) override { log_.OnLeaseTaken(log_end); }
  void OnLeaseHeld(Time end) override;
  void OnLeaseLost() override;
  void OnWaiting(const absl::Status& why) override { SetUnready(why); }
  void OnFatal(const absl::Status& why) override { on_fatal_(why); }

  void OnLeaseHolders(const std::vector<BrokerId>& others) override;
  void OnReadingFailed(const absl::Status& why) override;
  void OnLapsed() override { ReviewReadiness(); }

  void SetUnready(const absl::Status& why);

  Lease& lease_;
  StoredRemovalLog& log_;
  Connectivity& connectivity_;
  Gauge& lease_gauge_;
  OnError on_unready_;
  OnError on_fatal_;

  bool caught_up_ = false;  // The log has been current since the lease was last taken.
  bool has_served_ = false;
  std::atomic<bool> serving_ = false;
  mutable std::mutex mutex_;
  absl::Status unready_;  // Why the broker is not serving. `mutex_` guards it.
};

}  // namespace belfry
