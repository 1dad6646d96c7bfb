#pragma once

#include <fmt/format.h>
#include <string_view>

#include "absl/status/status.h"
#include "common/base/text.h"

namespace belfry {

// Returns the InvalidArgument error for one field of a request, as in "id: must be a UUID".
inline absl::Status InvalidField(std::string_view field, std::string_view problem) {
  return absl::InvalidArgumentError(fmt::format("{}: {}", field, problem));
}

inline absl::Status InvalidField(std::string_view field, const absl::Status& cause) {
  return InvalidField(field, Std(cause.message()));
}

}  // namespace belfry
