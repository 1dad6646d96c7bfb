#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "broker/db/transaction.h"
#include "broker/inbox/notice.h"

namespace belfry {

struct InsertedNotifications {
  std::vector<uint32_t> rows_by_notice;
  std::vector<std::string> recipients;  // One entry for each row.
};

// Adds a row for each recipient of each notice, in order, and counts them as unread. A recipient
// who has had a notice's idempotency key is left out.
//
// It locks keys and then inboxes, each in sorted order, so that two calls never deadlock.
InsertedNotifications InsertNotifications(Transaction& tx, std::span<const Notice> notices);

void EraseIdempotencyKeys(Transaction& tx, const std::string& user);

}  // namespace belfry
