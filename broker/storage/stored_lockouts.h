#pragma once

#include <string>

#include "belfry/v1/peer.pb.h"
#include "broker/bus/lockouts.h"
#include "broker/db/database.h"

// Lockouts in the database, so that they outlive the broker.

namespace belfry {

// For a cut-off or a close.
void StoreLockout(Transaction& tx, const v1::Removal& removal);

// Fills `lockouts` after the commit.
void LoadLockouts(Transaction& tx, Lockouts& lockouts);

}  // namespace belfry
