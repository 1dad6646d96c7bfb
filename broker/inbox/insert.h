#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "broker/db/transaction.h"
#include "broker/inbox/notification_draft.h"

namespace belfry {

struct InsertedNotifications {
  std::vector<uint32_t> rows_by_draft;
  std::vector<std::string> recipients;  // One entry for each row.
};

// Adds a row for each recipient of each draft, in order, and counts them as unread. A recipient
// who has had a draft's idempotency key is left out.
//
// It locks keys and then inboxes, each in sorted order, so that two calls never deadlock.
InsertedNotifications InsertNotifications(Transaction& tx,
                                          std::span<const NotificationDraft> drafts);

void EraseIdempotencyKeys(Transaction& tx, const std::string& user);

}  // namespace belfry
