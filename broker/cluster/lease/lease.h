#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "broker/cluster/lease/lease_store.h"
#include "common/base/clock.h"
#include "common/runtime/metrics.h"

namespace belfry {

// Hears what happens to a lease, and supplies what the lease needs to know of the broker.
class LeaseObserver {
 public:
  virtual ~LeaseObserver() = default;

  // While this fails, the lease is not taken.
  virtual absl::Status MayTakeLease() = 0;
  virtual LeaseReport Report() const = 0;

  // The lease has been taken, when the removal log ended at `log_end`. OnLeaseHeld follows.
  virtual void OnLeaseTaken(uint64_t log_end) = 0;
  // The lease has been taken or renewed. No other broker can find it expired before `end`.
  virtual void OnLeaseHeld(Time end) = 0;
  // The lease must be taken again, and nothing that was read from the database can be trusted.
  virtual void OnLeaseLost() = 0;
  // The broker has no lease, for this reason, and must not serve.
  virtual void OnWaiting(const absl::Status& why) = 0;
  // The broker must stop: it cannot use this database, or another broker has taken over.
  virtual void OnFatal(const absl::Status& why) = 0;
};

// Makes sure that the brokers which serve a database know of each other: either there is one, or
// all are joined on the same terms. Otherwise each would have some of the sockets, and none would
// hear of the others' events and removals.
//
// It migrates the schema, waits for the lease, and keeps renewing it. lease.cc opens with the
// rules, and the SQL is in postgres_lease_store.cc. It belongs to the broker's loop.
class Lease {
 public:
  Lease(LeaseOptions options, LeaseStore& store, Scheduler& scheduler, Metrics& metrics);

  // Call this before the loop starts.
  void Start(LeaseObserver& observer);

  const LeaseOptions& options() const { return options_; }
  // The checkpoint is empty until the lease is taken, and from its loss until it is taken again.
  const std::optional<LeaseCheckpoint>& checkpoint() const { return checkpoint_; }
  // How often the lease has been lost. A transaction that began at a lower count is out of date.
  uint64_t losses() const { return losses_; }

  // Gives the lease up and takes it again. Call this on finding that the database is behind the
  // checkpoint, or has lost its tables.
  void Lose();

 private:
  void MigrateSchema();
  void ProbeTimeline();
  void Acquire();
  void OnAttempt(Time asked, const absl::StatusOr<LeaseAttempt>& attempt);
  // Waits for the database to return, and then gives a rival the time to renew.
  void YieldToRival();
  // Says why the broker is not ready, and runs `step` again soon.
  void Retry(const absl::Status& why, void (Lease::*step)());

  // `asked` is when the transaction that took or renewed the lease was submitted.
  void OnHeld(Time asked, LeaseCheckpoint checkpoint);
  void RenewAfter(Duration delay);
  void Renew();

  const LeaseOptions options_;
  LeaseStore& store_;
  Scheduler& scheduler_;
  Counter& losses_counter_;
  LeaseObserver* observer_ = nullptr;

  std::optional<LeaseCheckpoint> checkpoint_;
  uint64_t losses_ = 0;
  absl::Time rivals_expiry_ = absl::InfinitePast();  // Set while a rival is in the way.
  bool renewal_failed_ = false;
};

}  // namespace belfry
