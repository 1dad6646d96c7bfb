#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "google/protobuf/message.h"

namespace belfry {

// Says what ToJson writes for a message field or an `optional` field that is not set.
enum class Unset : uint8_t { kNull, kOmit };

// Writes any message as JSON that Protobuf's parsers accept, and that is also convenient without
// them: names are snake_case, `false` and `0` are written out, and 64-bit integers are numbers.
// Protobuf's own printer does none of that, and cannot nest as deeply as an event's body may. Fails
// if a number is not finite.
absl::StatusOr<std::string> ToJson(const google::protobuf::Message& message, Unset unset);

}  // namespace belfry
