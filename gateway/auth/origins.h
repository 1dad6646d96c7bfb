#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace belfry {

// Returns the origin of a URL as a browser would send it: in lower case, with no default port and
// no path. Returns nothing if `url` has no scheme and host.
std::optional<std::string> OriginOf(std::string_view url);

// Says which web pages may call the gateway.
struct OriginPolicy {
  // The origin of PUBLIC_URL. If it is empty, each request's Host is used instead.
  std::string own;
  // Further origins, each a result of OriginOf or "*".
  std::vector<std::string> allowed;

  // Returns whether a request with these Origin and Host headers is allowed.
  bool Allows(std::string_view origin, std::string_view host) const;
};

}  // namespace belfry
