#pragma once

#include <array>
#include <boost/json/object.hpp>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

struct json_t;  // NOLINT(readability-identifier-naming): Jansson chooses this name.

namespace belfry {

// A JSON Web Signature in compact form, which has been parsed but not verified.
struct Jws {
  // Returns nothing unless `text` has three parts, of which the first two are JSON objects.
  static std::optional<Jws> Parse(std::string_view text);

  std::array<std::string, 3> parts;
  boost::json::object header;
  boost::json::object claims;
};

// A key together with the one algorithm that it verifies, so that a token cannot choose another.
// Thread-safe.
class VerifyingKey {
 public:
  static constexpr size_t kMinSecretBytes = 32;
  static constexpr size_t kMaxSecretBytes = 1024;  // libjose's limit.

  // Returns a key for HS256.
  static VerifyingKey FromSecret(std::string_view secret);
  // Returns a key for RS256 with 2,048 to 8,192 bits, or for ES256. Returns nothing if `jwk` is
  // anything else, is meant for another use, or has a private part.
  static std::optional<VerifyingKey> FromJwk(const boost::json::value& jwk);

  // Returns whether this key made the signature of `jws`.
  bool Signed(const Jws& jws) const;

  std::string_view algorithm() const { return algorithm_; }
  const std::string& id() const { return id_; }
  // Returns the key's thumbprint (RFC 7638) in base64url.
  std::string Thumbprint() const;

 private:
  VerifyingKey(std::string_view algorithm, boost::json::object jwk);

  std::string_view algorithm_;
  std::string id_;
  std::shared_ptr<const json_t> jwk_;  // The key in the form that libjose takes.
};

// Returns the member `name` if it is a string, and an empty string otherwise.
std::string_view StringMember(const boost::json::object& object, std::string_view name);
// Returns the member `name` if it is a number, read as seconds since 1970.
std::optional<absl::Time> TimeMember(const boost::json::object& object, std::string_view name);

}  // namespace belfry
