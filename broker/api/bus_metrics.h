#pragma once

#include "broker/bus/bus.h"
#include "common/loop.h"
#include "common/metrics.h"

namespace belfry {

// Copies the bus's counts into `metrics` at each tick, since a scrape is on another thread.
void ExposeBus(const Bus& bus, Loop& loop, Metrics& metrics);

}  // namespace belfry
