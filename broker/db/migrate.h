#pragma once

#include "broker/db/database.h"

namespace belfry {

// Brings the schema `belfry` up to date, one broker at a time. Fails with FailedPrecondition if the
// database can never serve this release: its schema is newer, or it is not in UTF-8.
//
// A migration is never changed once released. It runs while the release before it may still be
// serving, so it must leave that one working.
void Migrate(Transaction& tx);

}  // namespace belfry
