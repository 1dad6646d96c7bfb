#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "broker/bus/bus.h"
#include "broker/cluster/mesh.h"
#include "broker/db/database.h"

namespace belfry {

// The id of the broker that holds a lease under this UUID.
BrokerId BrokerIdOf(std::string_view holder);

// Makes a removal of access hold on every broker, through the database alone. NATS only makes it
// quicker. removal_log.cc opens with the rules.
class RemovalLog {
 public:
  struct Hooks {
    // The brokers that hold a lease, after each reading.
    std::function<void(const std::vector<BrokerId>&)> leased;
    // Tells the peers, if it can.
    std::function<void(const v1::PeerItem&)> broadcast;
  };

  // `holder` is that of this broker's lease.
  RemovalLog(const DatabaseSource& source, Loop& loop, Bus& bus, std::string holder, Hooks hooks);

  // For the transactions that take the lease and that renew it. A broker that is `apart` has no
  // NATS.
  void Prepare(Transaction& tx, bool apart);
  void Record(Transaction& tx, bool apart) const;
  // The lease cannot run out before `end`.
  void OnLeased(Time end);

  // As in Replicator.
  void Log(Transaction& tx, const std::vector<v1::Removal>& removals) const;
  void Spread(const std::vector<v1::Removal>& removals, const Replicator::Done& done);

  // From peers.
  void ReadSoon();
  void OnApplied(BrokerId peer, uint64_t number);

  // Whether it has its lease, and has caught up since it last lost it.
  bool sighted() const { return sighted_; }
  // Whether it has also held the lease for longer than any other broker, those apart aside.
  bool leads() const { return sighted_ && eldest_; }

  void Stop();

 private:
  struct Holder {
    BrokerId id;
    uint64_t applied;
  };
  struct Reading {
    uint64_t last = 0;     // Of the whole log.
    uint64_t through = 0;  // Of what has been read.
    std::vector<v1::Removal> removals;
    std::vector<Holder> holders;  // The eldest first.
  };
  struct Waiter {
    Replicator::Done done;
    Time deadline;
    uint64_t first_reading;  // The first that began after it did.
    std::optional<uint64_t> number;
  };

  void Read();
  Reading Fetch(Transaction& tx, uint64_t after) const;
  void OnReading(const Reading& reading);
  void Await(const Replicator::Done& done);
  void ReviewWaiters();
  void Prune();

  Loop& loop_;
  Bus& bus_;
  const std::string holder_;
  Hooks hooks_;

  Time lease_end_;
  bool sighted_ = false;
  bool eldest_ = false;
  uint64_t sight_reading_ = 0;  // The first that began under the present lease.

  uint64_t readings_ = 0;  // That have begun.
  bool reading_ = false;
  bool read_again_ = false;
  uint64_t read_ = 0;
  std::atomic<uint64_t> applied_ = 0;
  absl::flat_hash_map<BrokerId, uint64_t> others_;  // What each other holder has applied.
  std::deque<Waiter> waiters_;

  Database reader_;
  Database writer_;
};

}  // namespace belfry
