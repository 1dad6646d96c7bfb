#include "broker/api/keyring.h"

#include <openssl/sha.h>
#include <algorithm>

#include "common/bearer.h"

namespace belfry {

Keyring::Keyring(std::string_view setting, const std::vector<std::string>& keys)
    : setting_(setting) {
  std::ranges::transform(keys, std::back_inserter(digests_), Hash);
}

absl::Status Keyring::Check(std::string_view authorization) const {
  const std::string_view key = BearerCredential(authorization);
  if (key.empty()) {
    return absl::UnauthenticatedError("authorization: send \"Bearer <key>\" with a key from " +
                                      setting_);
  }
  if (std::ranges::find(digests_, Hash(key)) == digests_.end()) {
    return absl::UnauthenticatedError("authorization: the key is not in " + setting_);
  }
  return absl::OkStatus();
}

Keyring::Digest Keyring::Hash(std::string_view key) {
  Digest digest{};
  SHA256(reinterpret_cast<const unsigned char*>(key.data()), key.size(), digest.data());
  return digest;
}

}  // namespace belfry
