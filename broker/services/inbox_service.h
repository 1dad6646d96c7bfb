#pragma once

#include <optional>

#include "broker/access/access_changes.h"
#include "broker/inbox/inboxes.h"
#include "broker/inbox/notifier.h"
#include "broker/jobs/retention.h"
#include "broker/publish/publication_rules.h"
#include "broker/server/method_table.h"
#include "broker/sockets/disconnector.h"
#include "common/rpc/loop.h"

namespace belfry {

// What the inbox's methods need. A broker without a database has none of it.
struct InboxServiceParts {
  const PublicationRules& rules;
  Notifier& notifier;
  Inboxes& inboxes;
  Retention& retention;
  AccessChanges& access;
  Disconnector& disconnector;
  Loop& loop;
};

// Adds belfry.v1.Inbox. Without `parts`, each method answers that there is no database.
void AddInboxService(MethodTable& table, const std::optional<InboxServiceParts>& parts);

}  // namespace belfry
