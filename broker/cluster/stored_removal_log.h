#pragma once

#include <functional>
#include <list>
#include <mutex>
#include <string>
#include <vector>

#include "broker/wiring/bus.h"
#include "broker/cluster/log_progress.h"
#include "broker/cluster/mesh.h"
#include "broker/cluster/lease.h"

namespace belfry {

// The id of the broker that holds a lease under this UUID.
BrokerId BrokerIdOf(std::string_view holder);

// Makes a removal of access hold on every broker, through the database alone. NATS only makes it
// quicker. removal_log.cc opens with the rules.
class RemovalLog {
 public:
  struct Hooks {
    // The other brokers that hold a lease, after each reading.
    std::function<void(const std::vector<BrokerId>&)> leased;
    // Tells the peers, if it can.
    std::function<void(const v1::PeerItem&)> broadcast;
    // current() has turned false.
    std::function<void()> lapsed;
    // A reading has failed.
    std::function<void(const absl::Status&)> unreadable;
  };

  RemovalLog(ConnectionPool& pool, Loop& loop, Bus& bus, Lease& lease, Hooks hooks);

  // For the transactions that take the lease and that renew it. A broker that is `apart` has no
  // NATS.
  void Prepare(Transaction& tx, bool apart);
  void Record(Transaction& tx, bool apart) const;
  // The lease cannot run out before `end`.
  void OnLeased(Time end);
  void OnLeaseLost();

  // As in Replicator.
  LogRange Log(Transaction& tx, const std::vector<v1::Removal>& removals) const;
  void Await(LogRange logged, const Replicator::Done& done);
  void Spread(const std::vector<v1::Removal>& removals, const Replicator::Done& done);

  // From peers.
  void ReadSoon();
  void OnProgress(BrokerId peer, const v1::LogProgress& progress);

  // Whether the lease has not run out, and the log has been read to its end since it last did.
  bool current() const { return current_; }
  // Whether it has also held the lease for longer than any other broker, those apart aside.
  bool leads() const { return current_ && eldest_; }

  // Drops those who wait.
  void Clear() { waiters_.clear(); }

 private:
  struct Holder {
    BrokerId id;
    LogProgress progress;
  };
  struct Reading {
    bool rewound = false;                                    // If so, the rest is empty.
    uint64_t last = 0;                                       // Of the whole log.
    uint64_t through = 0;                                    // Of what has been read.
    std::vector<std::pair<uint64_t, v1::Removal>> removals;  // Other brokers', by number.
    std::vector<Holder> holders;                             // The eldest first.
  };
  struct Waiter {
    LogRange logged;
    Replicator::Done done;
    Time deadline;
    uint64_t first_reading;  // The first that began after it did.
  };

  bool shared() const { return lease_.options().terms.has_value(); }
  LogProgress reported() const;
  void Read();
  Reading Fetch(Transaction& tx, const Lease::Checkpoint& checkpoint, uint64_t after) const;
  void OnReading(const Reading& reading);
  void ApplyAll(const Reading& reading);
  void UpdateHolders(const std::vector<Holder>& holders);
  void ReportSoon();
  void Lapse();
  void ReviewWaiters();
  void Prune();

  Loop& loop_;
  Bus& bus_;
  Lease& lease_;
  Hooks hooks_;

  Time lease_end_;  // Unset until the lease is taken, and again once it is lost.
  bool started_ = false;
  bool current_ = false;
  bool eldest_ = false;
  uint64_t first_leased_reading_ = 0;  // The first that began under the present lease.

  uint64_t readings_ = 0;           // That have begun.
  uint64_t last_good_reading_ = 0;  // The latest that has succeeded.
  bool reading_ = false;
  bool read_again_ = false;
  LogProgress progress_;
  bool report_due_ = false;
  mutable std::mutex mutex_;
  LogProgress reported_;  // Guarded by `mutex_`.

  absl::flat_hash_map<BrokerId, LogProgress> others_;  // Of each broker that callers wait for.
  Time keep_others_until_;
  std::list<Waiter> waiters_;

  Database reader_;
  Database writer_;
};

}  // namespace belfry
