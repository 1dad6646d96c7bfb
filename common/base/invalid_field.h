#pragma once

#include <fmt/format.h>
#include <string_view>

#include "absl/status/status.h"
#include "common/base/text.h"

namespace belfry {

// Where a field is wrong, in the form that every error about a request has.
inline absl::Status InvalidField(std::string_view field, std::string_view problem) {
  return absl::InvalidArgumentError(fmt::format("{}: {}", field, problem));
}

inline absl::Status InvalidField(std::string_view field, const absl::Status& cause) {
  return InvalidField(field, Std(cause.message()));
}

}  // namespace belfry
