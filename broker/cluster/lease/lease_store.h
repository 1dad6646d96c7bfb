#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "broker/cluster/lease/log_progress.h"

namespace belfry {

inline constexpr const char* kLeaseTakenOver =
    "another broker has taken over this database's lease";

struct LeaseOptions {
  std::string holder;  // A UUID that names this run of the broker.
  // Brokers with equal terms may hold leases together. A broker without terms admits no other.
  std::optional<std::string> terms;
  std::chrono::seconds duration;

  bool admits_peers() const { return terms.has_value(); }
};

// What the database showed when the lease was last taken or renewed. A database that later shows
// another identity, or an earlier expiry, has been rewound by a restore or a failover.
struct LeaseCheckpoint {
  // This changes when a standby is promoted, and when the database or its tables are made anew.
  std::string database_identity;
  absl::Time expires_at;
};

// What a broker writes in its lease's row, for the other brokers to read.
struct LeaseReport {
  LogProgress progress;
  bool transport_down = false;
};

// A rival is a broker that has a lease on other terms than this one's.
struct LeaseClaim {
  bool retaking = false;  // The broker has lost a lease before, so the schema must exist already.
  absl::Time rivals_expiry = absl::InfinitePast();  // As the last attempt gave it.
  bool transport_down = false;
};

struct LeaseAttempt {
  // If the lease was taken, these hold its checkpoint and the last number in the removal log.
  std::optional<LeaseCheckpoint> taken;
  uint64_t log_end = 0;

  // Otherwise a rival is in the way.
  std::string obstacle;      // Names the rival, for the operator.
  absl::Time rivals_expiry;  // The latest expiry among the rivals' leases.
  bool rewound = false;      // That expiry is earlier than the one in the claim.
};

// The transactions that Lease needs. They run one at a time, in order, and call `done` on the loop.
class LeaseStore {
 public:
  using Done = std::function<void(const absl::Status&)>;
  using OnAttempt = std::function<void(const absl::StatusOr<LeaseAttempt>&)>;
  using OnRenewal = std::function<void(const absl::StatusOr<std::optional<LeaseCheckpoint>>&)>;

  virtual ~LeaseStore() = default;

  virtual void MigrateSchema(Done done) = 0;
  // Finds out whether a checkpoint can include the server's timeline, which shows a failover. Any
  // error but Unavailable means that it cannot.
  virtual void ProbeTimeline(Done done) = 0;
  // Succeeds if the database answers.
  virtual void Ping(Done done) = 0;
  // Takes the lease, unless a rival's is live or has been rewound.
  virtual void Take(const LeaseClaim& claim, OnAttempt done) = 0;
  // Gives no checkpoint if the lease's row is gone, or the database is behind `last`.
  virtual void Renew(const LeaseCheckpoint& last, const LeaseReport& report, OnRenewal done) = 0;
};

}  // namespace belfry
