#pragma once

#include "broker/wiring/bus.h"
#include "common/rpc/loop.h"
#include "common/runtime/metrics.h"

namespace belfry {

// Copies the bus's counts into `metrics` at each tick, since a scrape is on another thread.
void ExposeBus(const Bus& bus, Loop& loop, Metrics& metrics);

}  // namespace belfry
