#pragma once

#include <optional>
#include <vector>

#include "belfry/v1/peer.pb.h"
#include "broker/auth/closed_sockets.h"
#include "broker/auth/cut_off.h"
#include "broker/auth/cut_off_cache.h"
#include "broker/db/connection_pool.h"
#include "broker/db/sql.h"
#include "broker/db/transaction.h"

namespace belfry {

// The SQL that makes lockouts outlive the broker. A lockout is a cut-off, or a socket that must
// stay closed.

// Stores lockouts, and returns them as they are stored: a cut-off then also covers the postdated
// tokens that other brokers have accepted.
std::vector<v1::Removal> StoreLockouts(Transaction& tx, std::vector<v1::Removal> lockouts);

CutOffCache::Reader NewCutOffReader(ConnectionPool& pool);

// What a broker reads of the stored lockouts when it takes its lease.
class StoredLockouts {
 public:
  // With more cut-offs than this it reads none, so that a broker starts quickly.
  static constexpr int kMaxCutOffs = 50'000;

  explicit StoredLockouts(Transaction& tx);

  void CopyTo(CutOffCache& cut_offs, ClosedSockets& closed) const;

 private:
  std::optional<std::vector<CutOffRow>> cut_offs_;
  Rows closed_;
};

}  // namespace belfry
