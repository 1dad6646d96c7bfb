#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/v1/peer.pb.h"
#include "broker/cluster/broker_id.h"
#include "broker/cluster/lease/lease_store.h"
#include "broker/cluster/lease/log_progress.h"
#include "broker/cluster/removal_log.h"

namespace belfry {

// Numbers rise and are never given out twice, even after a rewind, but they are not consecutive.
struct RemovalEntry {
  uint64_t number = 0;
  uint64_t previous = 0;              // The number of the entry before this one.
  std::vector<v1::Removal> removals;  // What to apply. It is empty for this broker's own entries.
};

struct LeaseHolder {
  BrokerId id = 0;
  LogProgress progress;
};

// The removal log and the leases, from one snapshot of the database.
struct LogReading {
  bool behind_checkpoint = false;  // If this is set, the rest is empty.
  uint64_t log_end = 0;            // The number of the last entry in the whole log.
  std::vector<RemovalEntry> entries;
  // The brokers whose leases are live, this one included. Those whose transport is up come first,
  // and then those that have held their lease the longest.
  std::vector<LeaseHolder> holders;
};

// The transactions that StoredRemovalLog needs. Each `done` is called on the loop.
class RemovalStore {
 public:
  virtual ~RemovalStore() = default;

  // Appends entries as a step of `tx`, on that transaction's thread.
  virtual LogRange Append(Transaction& tx, const std::vector<v1::Removal>& removals) const = 0;
  // Appends entries in a transaction of their own.
  virtual void Commit(const std::vector<v1::Removal>& removals,
                      std::function<void(const absl::StatusOr<LogRange>&)> done) = 0;
  // Reads the entries that follow the number `after`, or the first of them if there are many.
  virtual void Read(const LeaseCheckpoint& checkpoint, uint64_t after,
                    std::function<void(const absl::StatusOr<LogReading>&)> done) = 0;
  // Deletes the entries that every broker has applied, and leases that expired long ago.
  virtual void Prune() = 0;
};

// Returns what to apply for an entry's JSON. If a newer release wrote something that this one
// cannot fully read, the result ends with a removal of no kind, which has every permit checked
// again.
std::vector<v1::Removal> DecodeRemoval(const std::string& json);

}  // namespace belfry
