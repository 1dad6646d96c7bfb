#pragma once

#include <chrono>
#include <cstdint>
#include <list>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "belfry/v1/peer.pb.h"
#include "broker/cluster/lease/lease.h"
#include "broker/cluster/lease/log_progress.h"
#include "broker/cluster/lease/removal_store.h"
#include "broker/cluster/peers.h"
#include "broker/cluster/removal_log.h"
#include "common/base/clock.h"

namespace belfry {

// Hears what the readings of the removal log find out about the leases.
class RemovalLogObserver {
 public:
  virtual ~RemovalLogObserver() = default;

  // A reading has succeeded, and has found that these other brokers hold a lease.
  virtual void OnLeaseHolders(const std::vector<BrokerId>& others) = 0;
  virtual void OnReadingFailed(const absl::Status& why) = 0;
  // StoredRemovalLog::current() has turned false.
  virtual void OnLapsed() = 0;
};

// Makes a removal of access hold on every broker, through the database alone. Notices between peers
// only make it quicker. stored_removal_log.cc opens with the rules, and the SQL is in
// postgres_removal_store.cc.
class StoredRemovalLog final : public RemovalLog {
 public:
  static constexpr std::chrono::milliseconds kReadEvery{200};
  static constexpr std::chrono::seconds kPruneEvery{10};

  StoredRemovalLog(BrokerId self, RemovalStore& store, Lease& lease, Peers& peers,
                   Scheduler& scheduler)
      : self_(self), store_(store), lease_(lease), peers_(peers), scheduler_(scheduler) {}

  // Call this before the loop starts.
  void Start(RemovalLogObserver& observer);

  LogRange Append(Transaction& tx, const std::vector<v1::Removal>& removals) const override;
  void AwaitApplied(LogRange entries, const Done& done) override;
  void AppendAndAwait(const std::vector<v1::Removal>& removals, const Done& done) override;
  void SetReader(const Reader& reader) override { reader_ = reader; }

  // Reads the log now, or after the reading that is under way. Call this every kReadEvery.
  void ReadSoon();
  // Call this every kPruneEvery.
  void Prune();

  // LeaseObserver describes these three.
  void OnLeaseTaken(uint64_t log_end);
  void OnLeaseHeld(Time end);
  void OnLeaseLost();

  // Whether the lease has not run out, and the log has been read to its end since it last did.
  bool current() const { return current_; }
  // Whether the log is current, and this broker comes first in LogReading::holders.
  bool leads() const { return current_ && first_holder_; }
  // The progress that the next renewal is to write in the lease's row.
  const LogProgress& reported() const { return reported_; }

  // Drops the callbacks that wait in AwaitApplied.
  void Clear() { awaited_.clear(); }

 private:
  struct AwaitedEntries {
    LogRange entries;
    Done done;
    Time deadline;
    uint64_t first_reading;  // The first reading that began after the entries were committed.
  };

  bool shared() const { return lease_.options().admits_peers(); }
  Time now() const { return scheduler_.now().steady; }
  void Lapse();
  void Read();
  void OnReading(const LogReading& reading);
  void Apply(const RemovalEntry& entry);
  void ReportSoon();
  void UpdateHolders(const std::vector<LeaseHolder>& holders);
  void OnProgress(BrokerId peer, const v1::LogProgress& progress);
  // Answers the callers whose entries have been applied everywhere, or whose time is up.
  void ReviewAwaited();

  const BrokerId self_;
  RemovalStore& store_;
  Lease& lease_;
  Peers& peers_;
  Scheduler& scheduler_;
  RemovalLogObserver* observer_ = nullptr;
  Reader reader_;

  Time lease_end_;  // Unset until the lease is taken, and again once it is lost.
  bool has_held_lease_ = false;
  bool current_ = false;
  bool first_holder_ = false;

  // Readings are numbered from 1, as they begin.
  uint64_t readings_ = 0;
  uint64_t first_leased_reading_ = 0;  // The first that began since the lease last ran out.
  uint64_t last_good_reading_ = 0;     // The latest that has succeeded.
  bool reading_ = false;
  bool read_again_ = false;

  LogProgress progress_;
  LogProgress reported_;
  bool report_due_ = false;

  absl::flat_hash_map<BrokerId, LogProgress> others_;  // The brokers that callers wait for.
  Time keep_others_until_;
  std::list<AwaitedEntries> awaited_;
};

}  // namespace belfry
