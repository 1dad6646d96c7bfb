#pragma once

#include "broker/server/method_table.h"
#include "broker/wiring/bus.h"
#include "broker/wiring/database_features.h"

// belfry.v1.Bus, the backends' side of the bus, in three parts.

namespace belfry {

// Publish, PublishBatch and PublishStream.
void AddPublishCalls(Api& api, const Keyring& keys, Loop& loop, Bus& bus);

void AddWatchCall(Api& api, const Keyring& keys, Loop& loop, Bus& bus);

// The calls that let sockets in, look at them and act on them.
// `storage` may be null.
void AddHubCalls(Api& api, const Keyring& keys, Bus& bus, Storage* storage);

}  // namespace belfry
