#pragma once

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "broker/auth/api_key.h"

namespace belfry {

// Returns the keys that `text`, the contents of KEYS_FILE, defines. None may be among `taken`. A
// failure says at which line and column the mistake is.
absl::StatusOr<std::vector<ApiKey>> ReadNamedKeys(std::string_view text,
                                                  const std::vector<ApiKey>& taken);

}  // namespace belfry
