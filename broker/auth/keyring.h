#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "broker/auth/api_key.h"
#include "common/base/text.h"

namespace belfry {

// The Bearer keys that a service accepts. Thread-safe.
class Keyring {
 public:
  using Found = absl::StatusOr<std::shared_ptr<const ApiKey>>;

  // `source` names the settings that hold the keys, for error messages.
  Keyring(std::string_view source, const std::vector<ApiKey>& keys) : source_(source) {
    Replace(keys);
  }

  void Replace(const std::vector<ApiKey>& keys);

  // These fail with Unauthenticated. Their timing says nothing about any key.

  // Takes the value of an authorization header.
  Found FindBearer(std::string_view authorization) const;
  Found FindDigest(std::string_view digest) const;

 private:
  const std::string source_;
  mutable std::mutex mutex_;
  StringMap<std::shared_ptr<const ApiKey>> by_digest_;
};

}  // namespace belfry
