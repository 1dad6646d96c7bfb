#include "gateway/auth/dpop.h"

#include <fmt/format.h>
#include <boost/json/value.hpp>
#include <boost/url/parse.hpp>

#include "absl/strings/escaping.h"
#include "absl/strings/strip.h"
#include "common/base/clock.h"
#include "common/base/digest.h"
#include "common/base/text.h"
#include "common/protocol/link_terms.h"
#include "gateway/auth/jws.h"
#include "gateway/auth/origins.h"
#include "gateway/auth/verifying_key.h"

namespace belfry {
namespace {

absl::Status BadProof(std::string_view why) {
  return absl::UnauthenticatedError(fmt::format("the DPoP proof {}", why));
}

// The query and the fragment do not count.
bool IsFor(std::string_view htu, const ProofTarget& target) {
  const auto url = boost::urls::parse_uri(htu);
  if (!url) return false;
  const OriginPolicy own{.own = OriginOf(target.public_url).value_or("")};
  const std::string prefix = boost::urls::url_view(target.public_url).path();
  return own.Allows(htu, target.host) &&
         url->path() == std::string(absl::StripSuffix(prefix, "/")) + target.path;
}

}  // namespace

absl::StatusOr<v1::Proof> CheckProof(std::string_view proof, const ProofTarget& target,
                                     absl::Time now) {
  const std::optional<Jws> jws = Jws::Parse(proof);
  if (!jws || StringMember(jws->header, "typ") != "dpop+jwt" || jws->header.contains("crit")) {
    return BadProof("is not a JWT whose typ is dpop+jwt");
  }
  if (const absl::Status known = CheckPublicKeyAlgorithm(*jws); !known.ok()) {
    return BadProof(Std(known.message()));
  }
  const auto* jwk = jws->header.if_contains("jwk");
  if (jwk == nullptr) return BadProof("needs a jwk: its public key");
  const absl::StatusOr<VerifyingKey> key = VerifyingKey::FromJwk(*jwk);
  if (!key.ok()) return BadProof(fmt::format("has a jwk that {}", Std(key.status().message())));
  if (key->Thumbprint() != target.thumbprint) return BadProof("has another key than the token's");
  if (const absl::Status verified = key->Verify(*jws); !verified.ok()) {
    return BadProof(Std(verified.message()));
  }

  const auto claim = [&](std::string_view name) { return StringMember(jws->claims, name); };
  if (claim("htm") != target.method) return BadProof("is for another method (htm)");
  if (!IsFor(claim("htu"), target)) {
    return BadProof("is for another address (htu); behind a proxy, the gateway needs PUBLIC_URL");
  }
  if (claim("ath") != absl::WebSafeBase64Escape(Sha256(target.token))) {
    return BadProof("is for another token (ath)");
  }
  const absl::Time issued = TimeMember(jws->claims, "iat").value_or(absl::InfinitePast());
  if (issued < now - absl::FromChrono(kProofMaxAge) ||
      issued > now + absl::FromChrono(kProofMaxLead)) {
    return BadProof(fmt::format("needs an iat from {} s ago to {} s ahead", kProofMaxAge.count(),
                                kProofMaxLead.count()));
  }
  if (claim("jti").empty()) return BadProof("needs a jti");

  v1::Proof checked;
  checked.set_digest(Sha256(fmt::format("{}.{}", target.thumbprint, claim("jti"))));
  *checked.mutable_issued_at() = ToTimestamp(issued);
  return checked;
}

}  // namespace belfry
