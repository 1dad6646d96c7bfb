#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace belfry {

// The Bearer keys that a service accepts.
class Keyring {
 public:
  // `setting` is the name of the setting that holds the keys, for error messages.
  Keyring(std::string_view setting, const std::vector<std::string>& keys);

  // Checks the value of an authorization header. Its timing says nothing about any key.
  absl::Status Check(std::string_view authorization) const;

 private:
  std::string setting_;
  std::vector<std::string> digests_;
};

}  // namespace belfry
