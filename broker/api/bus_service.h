#pragma once

#include "broker/api/api.h"
#include "broker/api/storage.h"
#include "broker/bus/bus.h"

// belfry.v1.Bus, the backends' side of the bus, in three parts.

namespace belfry {

// Publish, PublishBatch and PublishStream.
void AddPublishCalls(Api& api, const Keyring& keys, Loop& loop, Bus& bus);

void AddWatchCall(Api& api, const Keyring& keys, Loop& loop, Bus& bus);

// The calls that let sockets in, look at them and act on them.
// `storage` may be null.
void AddHubCalls(Api& api, const Keyring& keys, Loop& loop, Bus& bus, Storage* storage);

using OnDisconnected = std::function<void(const absl::StatusOr<v1::DisconnectResponse>&)>;

// Closes a user's sockets and refuses their older credentials. `done` is told how many were closed,
// once the cut-off is stored and a token issued from then on would work.
void CutOffUser(Loop& loop, Bus& bus, Storage* storage, const std::string& user,
                const OnDisconnected& done);

}  // namespace belfry
