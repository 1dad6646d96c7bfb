#pragma once

#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "common/base/text.h"

namespace belfry {

// Returns the credential in the value of an Authorization header, or an empty string if the header
// has another scheme.
inline std::string_view Credential(std::string_view header, std::string_view scheme) {
  if (!absl::StartsWithIgnoreCase(Absl(header), Absl(scheme))) return {};
  header.remove_prefix(scheme.size());
  return header.starts_with(' ') ? Std(absl::StripAsciiWhitespace(Absl(header))) : "";
}

inline std::string_view BearerCredential(std::string_view header) {
  return Credential(header, "Bearer");
}

}  // namespace belfry
