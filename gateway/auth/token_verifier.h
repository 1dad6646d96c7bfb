#pragma once

#include <boost/json/value.hpp>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "belfry/v1/link.pb.h"

struct json_t;

namespace belfry {

// Turns a JWT into the user that it stands for. Safe to share between threads.
class TokenVerifier {
 public:
  static constexpr size_t kMinSecretBytes = 32;
  static constexpr size_t kMaxSecretBytes = 1024;  // libjose's limit.

  struct Options {
    std::string secret;      // For HS256. If empty, every token is refused.
    std::string role_claim;  // A key, or a JSON Pointer if it starts with a slash.
    std::vector<std::string> admin_roles;
  };

  explicit TokenVerifier(Options options);

  // A failure is Unauthenticated. It says why, and quotes nothing from the token.
  absl::StatusOr<v1::Principal> Verify(std::string_view token, absl::Time now) const;

 private:
  absl::StatusOr<boost::json::value> VerifiedClaims(std::string_view token) const;
  std::vector<std::string_view> Roles(const boost::json::value& claims) const;

  Options options_;
  std::shared_ptr<const json_t> key_;
};

}  // namespace belfry
