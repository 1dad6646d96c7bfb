#pragma once

#include <array>
#include <boost/json/object.hpp>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace belfry {

// A signed token in its three parts, read and not yet verified.
struct Jws {
  // Empty unless `text` has three parts, of which the first two are JSON objects.
  static std::optional<Jws> Parse(std::string_view text);

  std::array<std::string, 3> parts;
  boost::json::object header;
  boost::json::object claims;
};

// A key, and the one algorithm that it is used with. A token never chooses. Safe to share between
// threads.
class VerifyingKey {
 public:
  static constexpr size_t kMinSecretBytes = 32;
  static constexpr size_t kMaxSecretBytes = 1024;  // libjose's limit.

  // For HS256.
  static VerifyingKey FromSecret(std::string_view secret);
  // For RS256 with 2,048 to 8,192 bits, or for ES256. Empty if `jwk` is anything else, is meant for
  // another use, or has a private part.
  static std::optional<VerifyingKey> FromJwk(const boost::json::value& jwk);

  bool Signed(const Jws& jws) const;

  std::string_view algorithm() const { return algorithm_; }
  const std::string& id() const { return id_; }
  // RFC 7638's, in base64url.
  std::string Thumbprint() const;

 private:
  VerifyingKey(std::string_view algorithm, boost::json::object jwk);

  std::string_view algorithm_;
  std::string id_;
  std::shared_ptr<const void> jwk_;  // As libjose takes it.
};

// Empty unless the member is there and is a string.
std::string_view StringMember(const boost::json::object& object, std::string_view name);
// Empty unless it is there and is a number, of seconds since 1970.
std::optional<absl::Time> TimeMember(const boost::json::object& object, std::string_view name);

}  // namespace belfry
