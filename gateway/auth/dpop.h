#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "belfry/v1/link.pb.h"

namespace belfry {

// The request that a DPoP proof (RFC 9449) must have been made for.
struct ProofTarget {
  std::string_view method;
  // The gateway's public URL. If it is empty, `host` is used, with either scheme.
  std::string_view public_url;
  std::string_view host;
  std::string path;  // Percent-decoded.
  std::string_view token;
  std::string_view thumbprint;  // Identifies the key that the token is bound to.
};

// Checks everything about a proof except whether it has been used before, which only the broker
// knows. Returns what the broker needs for that. An error's message never quotes the proof.
absl::StatusOr<v1::Proof> CheckProof(std::string_view proof, const ProofTarget& target,
                                     absl::Time now);

}  // namespace belfry
