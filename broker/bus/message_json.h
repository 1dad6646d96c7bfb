#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "google/protobuf/struct.pb.h"

namespace belfry {

// A Struct as JSON text, with its keys sorted. Fails if a number is not finite.
absl::StatusOr<std::string> ToJson(const google::protobuf::Struct& object);

}  // namespace belfry
