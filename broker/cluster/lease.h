#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <optional>
#include <string>

#include "broker/db/database.h"

namespace belfry {

// Makes sure that the brokers which serve a database know of each other: there is one, or all are
// joined on the same terms. Otherwise each would have some of the sockets, and none would hear of
// the others' events and revocations.
//
// It migrates the schema, waits for the lease, and renews it every second. The lease's row is also
// how a broker notices that the database has gone back in time, by a restore or a failover. The
// lease then counts as lost, and is taken again from the start.
class Lease {
 public:
  struct Options {
    std::string holder;  // A UUID.
    // Brokers with equal terms may hold leases together. One without terms admits no other.
    std::optional<std::string> terms;
    std::chrono::seconds duration;
  };

  struct Hooks {
    // While this fails, the lease is not taken.
    std::function<absl::Status()> hindrance;
    // These run in each transaction that takes the lease, and in each that renews it.
    std::function<void(Transaction&)> taking;
    std::function<void(Transaction&)> renewing;
    // After either. No other broker can find the lease expired before `end`.
    std::function<void(Time end)> held;
    // The lease must be taken again, and nothing that was read from the database can be trusted.
    std::function<void()> lost;
    // The broker is not ready, for this reason.
    std::function<void(const absl::Status&)> waiting;
    // The broker must stop: it cannot use this database, or another broker has taken over.
    std::function<void(const absl::Status&)> fatal;
  };

  // What the database showed when the lease was last taken or renewed.
  struct Checkpoint {
    // Changes when a standby is promoted, and when the database or its tables are made anew.
    std::string database_identity;
    absl::Time expires_at;
  };

  // It has a connection of its own to `url`, so that no load can delay a renewal.
  Lease(const std::string& url, Loop& loop, Metrics& metrics, Options options);

  // Before the loop starts.
  void Start(Hooks hooks);
  // After the loop has stopped.
  void Release();

  const Options& options() const { return options_; }

  // Empty until the lease is taken, and from when it is lost until it is taken again.
  const std::optional<Checkpoint>& checkpoint() const { return checkpoint_; }
  // Counts the times that it was lost, so that a caller can tell an answer from before.
  uint64_t losses() const { return losses_; }
  // For a caller that has found the database to be behind a checkpoint, or without its tables.
  void Lose();

  // These two are for any thread.

  // Whether the database still has all that `checkpoint` shows. It must be older than `tx`.
  bool HasReached(Transaction& tx, const Checkpoint& checkpoint) const;
  // Fails `tx` if another broker has taken over, since this one could not reach its sockets.
  void Confirm(Transaction& tx) const;

 private:
  struct Attempt {
    std::optional<Checkpoint> taken;
    // Otherwise: what stands in the way, and the latest expiry among the other leases.
    std::string obstacle;
    absl::Time rivals_expiry;
    bool rewound = false;  // That expiry is earlier than the last one seen.
  };

  void Prepare();
  void ProbeTimeline();
  void Acquire();
  Attempt Take(Transaction& tx, bool again, absl::Time rivals_expiry);
  void OnAttempt(Time asked, const absl::StatusOr<Attempt>& attempt);
  void OnHeld(Time asked, Checkpoint checkpoint);
  // Waits for the database to return, and then for the holder to renew.
  void StandBack();
  void Renew();
  void RenewAfter(Duration delay);
  // Says why the broker is not ready, and runs `step` again soon.
  void Wait(const absl::Status& why, void (Lease::*step)());
  std::string IdentitySql() const;

  Loop& loop_;
  const Options options_;
  const std::string name_;  // Tells a waiting broker's operator which one has the lease.
  Hooks hooks_;
  Counter& losses_counter_;
  std::optional<Checkpoint> checkpoint_;
  uint64_t losses_ = 0;
  absl::Time rivals_expiry_ = absl::InfinitePast();  // As last seen, while it waits.
  bool interrupted_ = false;                         // The last renewal found the database down.
  std::atomic<bool> shows_timeline_ = true;
  ConnectionPool pool_;
  Database database_{pool_, WorkClass::kBatch, 1};
};

}  // namespace belfry
