#pragma once

#include <string>

#include "absl/status/status.h"
#include "belfry/v1/bus.pb.h"

namespace belfry {

// Later errors of a batch have no message, or the reply could outgrow what the caller will receive.
inline constexpr int kMaxExplainedErrors = 1000;

// Records in a batch's response why one of its items was refused.
template <typename Response>
void AddItemError(Response& response, size_t index, const absl::Status& status) {
  v1::ItemError& error = *response.add_errors();
  error.set_index(index);
  error.set_code(status.raw_code());
  if (response.errors_size() <= kMaxExplainedErrors)
    error.set_message(std::string(status.message()));
}

}  // namespace belfry
