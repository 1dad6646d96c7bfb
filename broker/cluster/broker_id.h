#pragma once

#include <cstdint>

namespace belfry {

// Names one run of a broker. It is random, and never 0.
using BrokerId = uint64_t;

}  // namespace belfry
