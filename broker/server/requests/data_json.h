#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace belfry {

// A request's `data` as the JSON text that is delivered: its numbers are doubles, its keys are
// sorted, and the last of a repeated key counts. No Struct is built, which would take several
// allocations for each value, and the work stops as soon as the text exceeds `max_bytes`.
// A failure is an InvalidArgument.

// From a google.protobuf.Struct in Protobuf's encoding.
absl::StatusOr<std::string> DataFromStruct(std::string_view encoded, size_t max_bytes);

// From the text of an object that has passed CheckJson.
absl::StatusOr<std::string> DataFromJson(std::string_view text, size_t max_bytes);

}  // namespace belfry
