#pragma once

#include <string>

#include "broker/access/grants.h"
#include "broker/db/database.h"
#include "broker/inbox/inbox.h"
#include "broker/inbox/notifier.h"
#include "broker/outbox/outbox.h"
#include "broker/jobs/retention.h"

namespace belfry {

// What a broker has if DATABASE_URL is set.
class Storage {
 public:
  Storage(ConnectionPool& pool, uint32_t retention_days, Loop& loop, Bus& bus);

  // For each transaction that takes the lease.
  void Prepare(Transaction& tx);

  // The last step of a transaction that changes access. Every broker applies `edit` after the
  // commit. Unless it is additive, the result is what to await the other brokers by.
  LogRange Announce(Transaction& tx, const Edit& edit);

  Database removals;     // For revocations and cut-offs, which must queue behind nothing else.
  Database access;       // For other changes to who may listen.
  Database slow_access;  // For those that may take seconds.
  StoredSignIns sign_ins;
  Notifier notifier;
  Inbox inbox;
  Retention retention;
  Outbox notification_outbox;
  Outbox event_outbox;

 private:
  Bus& bus_;
  bool started_ = false;
};

inline absl::Status NoStorage() {
  return absl::FailedPreconditionError("this call needs storage, and DATABASE_URL is not set");
}

}  // namespace belfry
