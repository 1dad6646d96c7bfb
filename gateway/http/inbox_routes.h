#pragma once

#include <vector>

#include "gateway/http/router.h"

namespace belfry {

// Returns the routes under /api/notifications: one for each field of InboxCall in link.proto that
// has an `inbox_route` option. Each signs the user in, and relays the call to the broker.
std::vector<Route> InboxRoutes();

}  // namespace belfry
