#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "absl/status/status.h"
#include "belfry/v1/peer.pb.h"

namespace belfry {

class Transaction;

// The numbers of some consecutive entries in the log.
struct LogRange {
  uint64_t first = 0;
  uint64_t last = 0;
};

// The log through which a removal of access reaches every other broker. The broker that makes a
// removal applies it to itself, and the log does not hand it back.
//
// This base class serves a broker without a database, which has nobody to tell. It belongs to the
// broker's loop. `done` is called once, perhaps before the call that took it returns.
class RemovalLog {
 public:
  using Done = std::function<void(const absl::Status&)>;

  virtual ~RemovalLog() = default;

  // Writes removals as part of the transaction that makes them. Call it on the transaction's
  // thread, as its last write.
  virtual LogRange Append(Transaction& /*tx*/, const std::vector<v1::Removal>& /*removals*/) const {
    return {};
  }
  // Call it after that commit. It succeeds once each other broker has applied the entries, or has
  // lost its lease.
  virtual void AwaitApplied(LogRange /*entries*/, const Done& done) { done(absl::OkStatus()); }
  // Both steps, in a transaction of their own.
  virtual void AppendAndAwait(const std::vector<v1::Removal>& /*removals*/, const Done& done) {
    done(absl::OkStatus());
  }

  struct Reader {
    // Applies another broker's removal, and calls `applied` once it is in force here. A removal of
    // no kind stands for one that this release cannot read.
    std::function<void(const v1::Removal&, std::function<void()> applied)> apply;
    // While the log is not `current`, other brokers may remove access without waiting for this one,
    // so it must trust no permit and no socket's tenants.
    std::function<void(bool current)> set_current;
  };
  // Call it before the loop starts.
  virtual void SetReader(const Reader& /*reader*/) {}
};

}  // namespace belfry
