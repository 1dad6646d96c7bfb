#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "google/protobuf/message.h"

namespace belfry {

// What to write for a message or `optional` field that is not set.
enum class Unset : uint8_t { kNull, kOmit };

// Any message as JSON that Protobuf's parsers accept, and that is pleasant without them: names are
// snake_case, `false` and `0` are written out, and 64-bit integers are numbers. Protobuf's own
// printer does none of that, and gives up far short of the depth that a body may have.
// Fails if a number is not finite.
absl::StatusOr<std::string> ToJson(const google::protobuf::Message& message, Unset unset);

}  // namespace belfry
