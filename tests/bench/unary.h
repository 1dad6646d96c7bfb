#pragma once

#include <cstdint>

#include "common/base/clock.h"
#include "tests/bench/workload.h"

namespace belfry::bench {

enum class UnaryWork : uint8_t {
  kHealthCheck,  // It does no work.
  kPublish,      // With the workload's events.
  kLogout,       // Disconnect, each time for a new user and a new session.
};

// Keeps `at_once` unary calls to the broker under way, until `end` or until it has made
// `max_calls`. Returns how many it made.
uint64_t CallUntil(const Workload& workload, UnaryWork work, uint32_t at_once, Time end,
                   uint32_t max_calls);

}  // namespace belfry::bench
