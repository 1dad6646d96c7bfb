#pragma once

#include <string>

#include "broker/access/grants.h"
#include "broker/db/lease.h"
#include "broker/inbox/inbox.h"
#include "broker/inbox/notifier.h"
#include "broker/inbox/outbox.h"
#include "broker/inbox/retention.h"

namespace belfry {

// What a broker has if DATABASE_URL is set.
class Storage {
 public:
  // `fatal` is as for Lease::Hooks.
  Storage(const DatabaseSource& source, uint32_t retention_days, Loop& loop, Bus& bus,
          std::optional<Lease::Sharing> sharing, std::function<void(const absl::Status&)> fatal);

  // The last step of a transaction that changes access. Every broker applies `edit` after the
  // commit.
  void Announce(Transaction& tx, const Edit& edit);

  // After the loop has stopped. No write is under way when the next broker takes the lease.
  void Close();

  Lease lease;
  Database removals;     // For revocations and cut-offs, which must queue behind nothing else.
  Database access;       // For other changes to who may listen.
  Database slow_access;  // For those that may take seconds.
  StoredProofs proofs;
  Notifier notifier;
  Inbox inbox;
  Retention retention;
  Outbox notification_outbox;
  Outbox event_outbox;

 private:
  Bus& bus_;
};

inline absl::Status NoStorage() {
  return absl::FailedPreconditionError("this call needs storage, and DATABASE_URL is not set");
}

}  // namespace belfry
