#include "broker/auth/keyring.h"

#include "common/base/digest.h"
#include "common/net/bearer.h"

namespace belfry {

void Keyring::Replace(const std::vector<ApiKey>& keys) {
  StringMap<std::shared_ptr<const ApiKey>> by_digest;
  for (const ApiKey& key : keys) by_digest.emplace(key.digest, std::make_shared<ApiKey>(key));
  const std::scoped_lock lock(mutex_);
  by_digest_.swap(by_digest);
}

Keyring::Found Keyring::FindBearer(std::string_view authorization) const {
  const std::string_view key = BearerCredential(authorization);
  if (!key.empty()) return FindDigest(Sha256(key));
  return absl::UnauthenticatedError("authorization: send \"Bearer <key>\" with a key from " +
                                    source_);
}

Keyring::Found Keyring::FindDigest(std::string_view digest) const {
  const std::scoped_lock lock(mutex_);
  const auto found = by_digest_.find(digest);
  if (found != by_digest_.end()) return found->second;
  return absl::UnauthenticatedError("authorization: the key is not in " + source_);
}

}  // namespace belfry
