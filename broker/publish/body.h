#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "google/protobuf/message.h"

namespace belfry {

// The forms that the body of an event or of a notification may take. A failure is an
// InvalidArgument that names the field.

absl::Status CheckBodySize(std::string_view field, std::string_view body, size_t limit);
// Checks its size, and that it is JSON.
absl::Status CheckJsonBody(std::string_view field, std::string_view json, size_t limit);

// Returns a message as JSON.
absl::StatusOr<std::string> MessageBody(std::string_view field,
                                        const google::protobuf::Message& body, size_t limit);

// `known` is one of the catalogues, a message that is a single oneof. `name` is the request's field
// `name_field`: it must be empty or agree, and is set to the name in the catalogue.
absl::StatusOr<std::string> KnownBody(const google::protobuf::Message& known, size_t limit,
                                      std::string_view name_field, std::string& name);

}  // namespace belfry
