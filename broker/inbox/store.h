#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "broker/wiring/bus.h"
#include "broker/db/database.h"
#include "broker/inbox/notice.h"

namespace belfry {

// Adds the notices' rows, in order, and has their users poked after the commit. Returns how many
// rows each made. It does not touch `bus` before then.
//
// It locks keys, then inboxes, each in sorted order, so that two of these never deadlock.
std::vector<uint32_t> Store(Transaction& tx, std::span<const Notice> notices, Bus& bus);

// Deletes what waits in the outbox for a user, and their idempotency keys.
void ErasePending(Transaction& tx, const std::string& user);

// Sends an empty event on a user's notifications topic.
void Poke(Bus& bus, std::string_view user, std::string_view event);

}  // namespace belfry
