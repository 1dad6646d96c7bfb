#pragma once

#include <cstdint>

#include "common/base/clock.h"
#include "tests/bench/workload.h"

namespace belfry::bench {

// Keeps `at_once` unary calls to the broker under way until `end`, and returns how many it made.
// They are Publish with the workload's events, or else health checks, which do no work.
uint64_t CallUntil(const Workload& workload, bool publish, uint32_t at_once, Time end);

}  // namespace belfry::bench
