#pragma once

#include <functional>
#include <string>

#include "broker/wiring/database_features.h"

// Closing sockets for good: on every broker, and across restarts unless `storage` is null.

namespace belfry {

using OnDisconnected = std::function<void(const absl::StatusOr<v1::DisconnectResponse>&)>;

// `removal` is a CloseRemoval or a CutOffRemoval.
void LockOut(Bus& bus, Storage* storage, const v1::Removal& removal, const OnDisconnected& done);

// Closes a user's sockets and refuses their older credentials. `done` is told how many were closed,
// once the cut-off is stored and a token issued from then on would work.
void CutOffUser(Bus& bus, Storage* storage, const std::string& user, const OnDisconnected& done);

}  // namespace belfry
