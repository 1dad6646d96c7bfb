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
  std::string_view public_url;  // The gateway's. If empty, `host` stands in, with either scheme.
  std::string_view host;
  std::string path;  // Decoded.
  std::string_view token;
  std::string_view thumbprint;  // Of the key that the token is bound to.
};

// Checks everything but whether the proof has been used, which only the broker can know. Returns
// what to send it. A failure says why, and quotes nothing from the proof.
absl::StatusOr<v1::Proof> CheckProof(std::string_view proof, const ProofTarget& target,
                                     absl::Time now);

}  // namespace belfry
