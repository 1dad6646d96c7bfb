#pragma once

#include <cstdint>
#include <span>

#include "broker/access/access_changes.h"
#include "broker/db/connection_pool.h"
#include "broker/db/transaction.h"
#include "broker/db/transaction_queue.h"
#include "broker/inbox/inboxes.h"
#include "broker/inbox/notification_draft.h"
#include "broker/inbox/notifier.h"
#include "broker/inbox/pokes.h"
#include "broker/jobs/retention.h"
#include "broker/outbox/outbox.h"
#include "broker/outbox/sql_outbox_table.h"
#include "broker/outbox/sql_rules.h"
#include "broker/wiring/bus.h"
#include "common/runtime/busy.h"

namespace belfry {

// Wires together the features that a broker has only if DATABASE_URL is set.
class DatabaseFeatures {
 public:
  DatabaseFeatures(ConnectionPool& pool, Bus& bus, Pokes& pokes, uint32_t retention_days);

  // For each transaction that takes the lease. It loads the lockouts, and after the first such
  // commit it starts the work in the background.
  void OnLeaseTaken(Transaction& tx);

  // Stops reading the outbox, and keeps `busy` until that is safe.
  void Drain(const Busy::Token& busy);

  AccessChanges access;
  Inboxes inboxes;
  Notifier notifier;
  Retention retention;
  SqlRules sql_rules;

 private:
  void CommitDrafts(Notifier::CommitLane lane, std::span<const NotificationDraft> drafts,
                    Notifier::Committed done);

  Bus& bus_;
  Pokes& pokes_;
  TransactionQueue small_commits_;
  TransactionQueue crowd_commits_;
  SqlOutboxTable notification_rows_;
  SqlOutboxTable event_rows_;
  Outbox notification_outbox_;
  Outbox event_outbox_;
  bool started_ = false;
};

}  // namespace belfry
