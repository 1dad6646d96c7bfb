#include "gateway/http/router.h"

#include <algorithm>
#include <span>

#include "absl/strings/str_split.h"
#include "common/base/text.h"

namespace belfry {
namespace {

bool IsParameter(std::string_view segment) { return segment.starts_with('{'); }

bool SegmentsMatch(std::span<const std::string> pattern, std::span<const absl::string_view> path) {
  if (pattern.size() != path.size() || (IsParameter(pattern.back()) && path.back().empty())) {
    return false;
  }
  return std::ranges::equal(pattern, path, [](std::string_view wanted, absl::string_view given) {
    return IsParameter(wanted) || wanted == Std(given);
  });
}

}  // namespace

Router::Router(std::vector<Route> routes) {
  for (Route& route : routes) {
    std::vector<std::string> segments = absl::StrSplit(route.path, '/');
    auto same = std::ranges::find(paths_, segments, &PathRoutes::segments);
    if (same == paths_.end()) same = paths_.insert(same, PathRoutes{std::move(segments)});
    if (!same->methods.empty()) same->methods += ", ";
    same->methods += std::string_view(http::to_string(route.method));
    same->routes.push_back(std::move(route));
  }
  // Of two paths, the one whose first parameter comes later is tried first.
  std::ranges::sort(paths_, [](const PathRoutes& one, const PathRoutes& other) {
    return std::ranges::lexicographical_compare(one.segments, other.segments, {}, IsParameter,
                                                IsParameter);
  });
}

RouteMatch Router::Match(http::verb method, std::string_view path) const {
  const absl::InlinedVector<absl::string_view, 8> segments = absl::StrSplit(Absl(path), '/');
  const auto found = std::ranges::find_if(
      paths_, [&](const PathRoutes& known) { return SegmentsMatch(known.segments, segments); });
  if (found == paths_.end()) return {};
  RouteMatch match{.methods = found->methods};
  const auto route = std::ranges::find(
      found->routes, method == http::verb::head ? http::verb::get : method, &Route::method);
  if (route == found->routes.end()) return match;
  match.route = &*route;
  for (size_t i = 0; i < segments.size(); ++i) {
    const std::string_view name = found->segments[i];
    if (IsParameter(name))
      match.params.emplace_back(name.substr(1, name.size() - 2), Std(segments[i]));
  }
  return match;
}

}  // namespace belfry
