#pragma once

#include <string>

#include "broker/bus/lockouts.h"
#include "broker/db/database.h"

// Lockouts in the database, so that they outlive the broker.

namespace belfry {

void StoreCutOff(Transaction& tx, const std::string& user, absl::Time moment);
void StoreClosed(Transaction& tx, ConnectionId id, v1::Refusal refusal);

// Fills `lockouts` after the commit.
void LoadLockouts(Transaction& tx, Lockouts& lockouts);

}  // namespace belfry
