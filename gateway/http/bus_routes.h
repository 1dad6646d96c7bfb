#pragma once

#include <string_view>
#include <vector>

#include "gateway/http/router.h"

namespace belfry {

inline constexpr std::string_view kWebSocketPath = "/api/rt/ws";

// Returns the routes under /api/rt/, which mint tickets and open sockets.
std::vector<Route> BusRoutes();

}  // namespace belfry
