#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "broker/server/requests/encoded_request.h"

namespace belfry {

// Reads a request of this `type` from Protobuf's JSON. Protobuf's own parser takes about a
// microsecond for each value, which is seconds for a large request, so it is left only the types
// that requests seldom have: maps, enums, floats and the like. A `data` is passed on as text.
// A failure is an InvalidArgument that names the field.
absl::StatusOr<std::shared_ptr<const EncodedRequest>> RequestFromJson(
    const google::protobuf::Descriptor& type, std::string json);

}  // namespace belfry
