#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/net/http_client.h"
#include "gateway/auth/verifying_key.h"

namespace belfry {

// Where an identity provider's keys are: at `jwks_url`, or if that is empty, wherever the OpenID
// discovery document of `issuer` says.
struct KeySource {
  std::string jwks_url;
  std::string issuer;

  // Names the source by its setting, for the log.
  std::string_view name() const { return jwks_url.empty() ? "JWT_ISSUER's key set" : "JWKS_URL"; }
};

// The keys that an identity provider publishes.
class KeySet {
 public:
  // It blocks. A failure is Unavailable. An empty set is an answer: the provider has withdrawn all.
  static absl::StatusOr<KeySet> Fetch(const KeySource& source, HttpClient& http);

  // Succeeds if one of the keys made the signature of `jws`. NotFound means that a newer set might
  // have the key. A failure completes "the token ...", and is safe to log.
  absl::Status Verify(const Jws& jws) const;

  bool empty() const { return usable_.empty(); }
  // Says how many keys there are, and why any was passed over.
  std::string Describe() const;

 private:
  struct UnusableKey {
    std::string id;
    std::string why;
  };

  std::vector<VerifyingKey> usable_;
  std::vector<UnusableKey> unusable_;
};

}  // namespace belfry
