#pragma once

#include <boost/json/object.hpp>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "belfry/v1/link.pb.h"

namespace belfry {

// What a token's claims must say, and who they stand for.
struct TokenRules {
  // A failure is Unauthenticated. It says why, and quotes nothing from the token.
  absl::StatusOr<v1::Principal> Read(const boost::json::value& claims, absl::Time now) const;

  std::string issuer;                  // If empty, any.
  std::vector<std::string> audiences;  // A token must name one of them. If empty, any.
  std::string role_claim;              // A key, or a JSON Pointer if it starts with a slash.
  std::vector<std::string> admin_roles;
};

}  // namespace belfry
