#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace belfry {

// The origin of a URL as a browser would send it: lower case, no default port and no path.
// Empty if `url` has no scheme and host.
std::optional<std::string> OriginOf(std::string_view url);

// Which web pages may call the gateway.
struct OriginPolicy {
  std::string own;                   // From PUBLIC_URL. If empty, each request's Host stands in.
  std::vector<std::string> allowed;  // From OriginOf, or "*".

  // Takes the values of the two headers.
  bool Allows(std::string_view origin, std::string_view host) const;
};

}  // namespace belfry
