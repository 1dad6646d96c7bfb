#pragma once

#include "broker/server/method_table.h"
#include "broker/wiring/database_features.h"

// `storage` may be null for both.

namespace belfry {

// belfry.v1.Inbox.
void AddInboxService(Api& api, const Keyring& keys, Loop& loop, Bus& bus, Storage* storage);

// belfry.v1.Link/CallInbox, through which gateways serve the same to browsers.
void AddInboxRelay(Api& api, const Keyring& gateway_keys, Bus& bus, Storage* storage);

}  // namespace belfry
