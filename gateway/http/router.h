#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "common/net/http_server.h"

namespace belfry {

struct RouteRequest;

struct Route {
  http::verb method;
  // A segment in braces, as in "/api/notifications/{id}/read", is a parameter. It matches any one
  // segment of a request's path, except an empty one at the end.
  std::string path;
  std::function<void(const RouteRequest&)> handler;
  // Whether a request counts against its user's MAX_HTTP_REQUESTS_PER_SECOND.
  bool rate_limited = true;
  // The `error` member of the route's 401 responses.
  std::string_view unauthorized_error = "unauthorized";
};

// The names and values of a path's parameters. The names point into the Router.
using PathParams = absl::InlinedVector<std::pair<std::string_view, std::string>, 1>;

struct RouteMatch {
  // The methods that the path takes, as in "GET, PUT". It is empty if no route has the path.
  std::string_view methods;
  // The route for the request's method, or null if the path does not take that method.
  const Route* route = nullptr;
  PathParams params;
};

// Finds the route for a method and a path. It is immutable, and so thread-safe.
//
// The path alone is matched first, and a literal segment wins over a parameter, whatever the order
// of the routes. So DELETE /a/unread is a wrong method for GET /a/unread, and does not reach
// DELETE /a/{id}. A HEAD request gets the route for GET.
class Router {
 public:
  explicit Router(std::vector<Route> routes);

  // `path` must be percent-decoded.
  RouteMatch Match(http::verb method, std::string_view path) const;

 private:
  // The routes that have the same path.
  struct PathRoutes {
    std::vector<std::string> segments;
    std::string methods;
    std::vector<Route> routes;
  };

  std::vector<PathRoutes> paths_;  // In the order in which they are tried.
};

}  // namespace belfry
