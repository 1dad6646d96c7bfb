#pragma once

#include "belfry/v1/peer.pb.h"
#include "broker/auth/lockouts.h"
#include "broker/db/sql.h"
#include "broker/db/transaction.h"

namespace belfry {

// The SQL that makes lockouts outlive the broker.

// Stores a cut-off or a close, and returns it as it is stored: a cut-off then also covers the
// postdated tokens that other brokers have accepted.
v1::Removal StoreLockout(Transaction& tx, const v1::Removal& removal);

// The rows of every stored lockout.
class StoredLockouts {
 public:
  explicit StoredLockouts(Transaction& tx);

  void CopyTo(Lockouts& lockouts) const;

 private:
  Rows cut_offs_;
  Rows closed_;
};

}  // namespace belfry
