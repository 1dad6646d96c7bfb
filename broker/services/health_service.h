#pragma once

#include "broker/server/method_table.h"
#include "common/rpc/loop.h"

namespace belfry {

// Adds grpc.health.v1.Health, which reports on every service that `table` has. gRPC's built-in one
// would bring the callback API's threads with it, and reflection could not describe it.
void AddHealthService(MethodTable& table, Loop& loop);

}  // namespace belfry
