#include "gateway/auth/origins.h"

#include <fmt/format.h>
#include <algorithm>
#include <boost/url/parse.hpp>

#include "absl/strings/ascii.h"

namespace belfry {

std::optional<std::string> OriginOf(std::string_view url) {
  const auto parsed = boost::urls::parse_uri(url);
  if (!parsed || parsed->encoded_host().empty() || parsed->has_userinfo()) return std::nullopt;
  std::string origin = absl::AsciiStrToLower(fmt::format(
      "{}://{}", std::string_view(parsed->scheme()), std::string(parsed->encoded_host())));
  const std::string_view port = parsed->port();
  if (!port.empty() && !(port == "80" && origin.starts_with("http:")) &&
      !(port == "443" && origin.starts_with("https:"))) {
    origin += fmt::format(":{}", port);
  }
  return origin;
}

bool OriginPolicy::Allows(std::string_view origin, std::string_view host) const {
  if (std::ranges::find(allowed, "*") != allowed.end()) return true;
  const std::optional<std::string> page = OriginOf(origin);
  if (!page) return false;
  if (std::ranges::find(allowed, *page) != allowed.end()) return true;
  if (!own.empty()) return page == own;
  // A proxy in front may have ended TLS, so the scheme that the browser used is unknown.
  return page == OriginOf(fmt::format("http://{}", host)) ||
         page == OriginOf(fmt::format("https://{}", host));
}

}  // namespace belfry
