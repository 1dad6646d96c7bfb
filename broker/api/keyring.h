#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace belfry {

// The keys that open a service.
class Keyring {
 public:
  // `setting` is what an error calls them.
  Keyring(std::string_view setting, const std::vector<std::string>& keys);

  // Checks the value of an authorization header. Its timing says nothing about any key.
  absl::Status Check(std::string_view authorization) const;

 private:
  using Digest = std::array<unsigned char, 32>;

  static Digest Hash(std::string_view key);

  std::string setting_;
  std::vector<Digest> digests_;
};

}  // namespace belfry
