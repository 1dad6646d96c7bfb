#pragma once

#include <cstdint>

#include "common/base/clock.h"
#include "tests/bench/workload.h"

namespace belfry::bench {

// Starts `per_second` sockets each second until `end`, with a thousand at most under way. Each
// signs in, subscribes as one of the workload's own would, and hangs up once that is acknowledged.
// Returns how many have done so.
uint64_t Visit(const Workload& workload, double per_second, Time end);

}  // namespace belfry::bench
