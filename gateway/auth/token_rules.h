#pragma once

#include <boost/json/object.hpp>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "belfry/v1/link.pb.h"

namespace belfry {

// The rules that a token's claims must satisfy, and how they say who its holder is.
struct TokenRules {
  // Returns who the claims stand for. A failure is Unauthenticated, and its message never quotes
  // the token.
  absl::StatusOr<v1::Principal> Read(const boost::json::value& claims, absl::Time now) const;

  std::string issuer;                  // If it is empty, any issuer is accepted.
  std::vector<std::string> audiences;  // If there are any, a token must name one.
  std::vector<std::string> admin_roles;
  // Each of these is a key, or a JSON Pointer if it starts with a slash. An empty one is not read.
  std::string user_claim = "sub";
  std::string role_claim;
  std::string session_claim;
  std::string tenant_claim;
};

}  // namespace belfry
