#pragma once

#include <string>

#include "belfry/v1/peer.pb.h"
#include "broker/auth/lockouts.h"
#include "broker/db/transaction.h"

// Lockouts in the database, so that they outlive the broker.

namespace belfry {

// For a cut-off or a close. Returns it as it is stored: a cut-off then also covers the postdated
// tokens that other brokers have accepted.
v1::Removal StoreLockout(Transaction& tx, const v1::Removal& removal);

// Fills `lockouts` after the commit.
void LoadLockouts(Transaction& tx, Lockouts& lockouts);

}  // namespace belfry
