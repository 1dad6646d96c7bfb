#pragma once

#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "common/text.h"

namespace belfry {

// The credential in an Authorization header; empty unless the scheme is Bearer.
inline std::string_view BearerCredential(std::string_view header) {
  constexpr std::string_view kScheme = "bearer ";
  if (!absl::StartsWithIgnoreCase(Absl(header), Absl(kScheme))) return {};
  return Std(absl::StripAsciiWhitespace(Absl(header.substr(kScheme.size()))));
}

}  // namespace belfry
