#include "broker/auth/keyring.h"

#include <algorithm>
#include <iterator>

#include "common/base/digest.h"
#include "common/net/bearer.h"

namespace belfry {

Keyring::Keyring(std::string_view setting, const std::vector<std::string>& keys)
    : setting_(setting) {
  std::ranges::transform(keys, std::back_inserter(digests_), Sha256);
}

absl::Status Keyring::Check(std::string_view authorization) const {
  const std::string_view key = BearerCredential(authorization);
  if (key.empty()) {
    return absl::UnauthenticatedError("authorization: send \"Bearer <key>\" with a key from " +
                                      setting_);
  }
  if (std::ranges::find(digests_, Sha256(key)) == digests_.end()) {
    return absl::UnauthenticatedError("authorization: the key is not in " + setting_);
  }
  return absl::OkStatus();
}

}  // namespace belfry
