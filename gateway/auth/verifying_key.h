#pragma once

#include <array>
#include <boost/json/object.hpp>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "gateway/auth/jws.h"

namespace belfry {

// The last two are one algorithm. RFC 9864 gave it the second name.
inline constexpr auto kPublicKeyAlgorithms =
    std::to_array<std::string_view>({"ES256", "RS256", "PS256", "EdDSA", "Ed25519"});

// Fails unless `jws` names one of kPublicKeyAlgorithms.
absl::Status CheckPublicKeyAlgorithm(const Jws& jws);

// A key together with the algorithms that it verifies, so that a token cannot choose one of
// another family. Thread-safe. An error's message names the cause, and is safe to log.
class VerifyingKey {
 public:
  static constexpr size_t kMinSecretBytes = 32;
  static constexpr size_t kMaxSecretBytes = 1024;  // libjose's limit.

  // Returns a key for HS256.
  static VerifyingKey FromSecret(std::string_view secret);
  // Takes a public key for signatures: RSA of 2,048 to 8,192 bits, P-256 or Ed25519. An RSA key
  // serves both RS256 and PS256, unless its `alg` names one. A failure completes "the key ...".
  static absl::StatusOr<VerifyingKey> FromJwk(const boost::json::value& jwk);

  // Succeeds if this key made the signature of `jws`. A failure completes "the token ...".
  absl::Status Verify(const Jws& jws) const;

  const std::string& id() const { return id_; }
  // Returns the key's thumbprint (RFC 7638) in base64url.
  std::string Thumbprint() const;

 private:
  // `members` are those that the key's type requires, in the order of their names.
  VerifyingKey(std::vector<std::string_view> algorithms, boost::json::object members);

  static absl::StatusOr<VerifyingKey> FromPublicMembers(const boost::json::object& jwk);

  std::vector<std::string_view> algorithms_;
  std::string id_;
  std::string canonical_jwk_;
  std::function<bool(const Jws&)> signed_;
};

}  // namespace belfry
