#pragma once

#include "broker/db/transaction.h"

namespace belfry {

// Brings the schema `belfry` up to date, one broker at a time. Fails with FailedPrecondition if the
// database can never serve this release: its schema is newer, or it is not in UTF-8. Fails with
// Unavailable while a broker of schema 5 or older holds a lease, since it could not go on working.
//
// A migration is never changed once released.
void Migrate(Transaction& tx);

}  // namespace belfry
