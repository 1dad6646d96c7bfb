#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "absl/container/btree_set.h"
#include "broker/cluster/removal_log.h"

namespace belfry {

// How far a broker has applied the log of removals. Entries need not finish in order, so that a
// revoke does not wait behind a recheck of every permit.
struct LogProgress {
  uint64_t through = 0;                  // The broker has read the log up to this number.
  absl::btree_set<uint64_t> unfinished;  // It has read these entries, and is still applying them.

  // Whether every entry in `range` has been applied.
  bool Covers(LogRange range) const {
    return range.last <= through &&
           unfinished.lower_bound(range.first) == unfinished.upper_bound(range.last);
  }

  // Adds another report by the same broker, which may be older or newer.
  void Merge(const LogProgress& other) {
    absl::erase_if(unfinished, [&](uint64_t number) { return other.Covers({number, number}); });
    unfinished.insert(other.unfinished.upper_bound(through), other.unfinished.end());
    through = std::max(through, other.through);
  }

  // Returns a report with at most `limit` unfinished numbers, which claims no more than this one.
  LogProgress Abridged(size_t limit) const {
    LogProgress report{through};
    for (const uint64_t number : unfinished) {
      if (report.unfinished.size() == limit) return {number - 1, std::move(report.unfinished)};
      report.unfinished.insert(number);
    }
    return report;
  }
};

}  // namespace belfry
