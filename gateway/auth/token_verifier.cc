#include "gateway/auth/token_verifier.h"

extern "C" {
#include <jose/jws.h>
}

#include <fmt/format.h>
#include <algorithm>
#include <boost/json/parse.hpp>
#include <optional>
#include <span>

#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "common/clock.h"
#include "common/ids.h"
#include "common/text.h"

namespace belfry {
namespace {

namespace json = boost::json;

// Clocks differ, and a token is often used in the second in which it was made.
constexpr absl::Duration kNotBeforeLeeway = absl::Seconds(30);

absl::Status Refused(std::string_view why) { return absl::UnauthenticatedError(Absl(why)); }

std::shared_ptr<const json_t> Own(json_t* value) {
  return {value, [](json_t* owned) { json_decref(owned); }};
}

// Null unless `part` is a JSON object in base64url.
json::value DecodePart(const std::string& part) {
  std::string text;
  json::error_code error;
  if (!absl::WebSafeBase64Unescape(part, &text)) return nullptr;
  json::value value = json::parse(text, error);
  return value.is_object() ? std::move(value) : nullptr;
}

const json::string* StringClaim(const json::value& claims, std::string_view name) {
  const json::value* claim = claims.get_object().if_contains(name);
  return claim == nullptr ? nullptr : claim->if_string();
}

std::optional<absl::Time> TimeClaim(const json::value& claims, std::string_view name) {
  const json::value* claim = claims.get_object().if_contains(name);
  if (claim == nullptr || !claim->is_number()) return std::nullopt;
  return absl::UnixEpoch() + absl::Seconds(claim->to_number<double>());
}

}  // namespace

TokenVerifier::TokenVerifier(Options options)
    : options_(std::move(options)),
      key_(Own(json_pack("{s:s,s:s,s:s}", "kty", "oct", "alg", "HS256", "k",
                         absl::WebSafeBase64Escape(options_.secret).c_str()))) {}

absl::StatusOr<v1::Principal> TokenVerifier::Verify(std::string_view token, absl::Time now) const {
  const absl::StatusOr<json::value> claims = VerifiedClaims(token);
  if (!claims.ok()) return claims.status();

  const json::string* user = StringClaim(*claims, "sub");
  if (user == nullptr || !IsUserId(*user)) {
    return Refused(fmt::format("the token needs a sub: a string of {}", kUserIdRule));
  }
  const std::optional<absl::Time> expiry = TimeClaim(*claims, "exp");
  if (!expiry) return Refused("the token needs an exp: a number of seconds since 1970");
  if (*expiry <= now) return Refused("the token has expired");
  if (claims->get_object().contains("nbf") &&
      TimeClaim(*claims, "nbf").value_or(absl::InfiniteFuture()) > now + kNotBeforeLeeway) {
    return Refused("the token is not valid yet (nbf)");
  }
  if (claims->get_object().contains("cnf")) {
    return Refused("the token is bound to a key (cnf), so it does not work as a plain Bearer");
  }
  const std::vector<std::string_view> roles = Roles(*claims);
  if (std::ranges::find(roles, "anonymous") != roles.end()) {
    return Refused("the token has the role anonymous");
  }

  v1::Principal who;
  who.set_user(CanonicalId(*user));
  who.set_admin(std::ranges::find_first_of(roles, options_.admin_roles) != roles.end());
  *who.mutable_expires_at() = ToTimestamp(*expiry);
  if (const auto issued = TimeClaim(*claims, "iat")) {
    // An issuer's fast clock must not let a socket outlast a Disconnect.
    *who.mutable_signed_in_at() = ToTimestamp(std::min(*issued, now));
  }
  return who;
}

absl::StatusOr<json::value> TokenVerifier::VerifiedClaims(std::string_view token) const {
  if (options_.secret.empty()) return Refused("this gateway has no JWT_SECRET; use a ticket");
  const std::vector<std::string> parts = absl::StrSplit(Absl(token), absl::MaxSplits('.', 3));
  const json::value header = DecodePart(parts.front());
  if (parts.size() != 3 || header.is_null()) return Refused("the token is not a JWT");
  // The key fixes the algorithm. The header is read only to give a better message.
  if (const json::string* alg = StringClaim(header, "alg"); alg == nullptr || *alg != "HS256") {
    return Refused("the token is not signed with HS256");
  }
  if (header.get_object().contains("crit")) return Refused("the token has a crit header");

  const auto jws = Own(json_pack("{s:s,s:s,s:s}", "protected", parts[0].c_str(), "payload",
                                 parts[1].c_str(), "signature", parts[2].c_str()));
  if (!jws || !jose_jws_ver(nullptr, jws.get(), nullptr, key_.get(), false)) {
    return Refused("the token's signature is wrong");
  }
  json::value claims = DecodePart(parts[1]);
  if (claims.is_null()) return Refused("the token's claims are not a JSON object");
  return claims;
}

std::vector<std::string_view> TokenVerifier::Roles(const json::value& claims) const {
  json::error_code error;
  const json::value* claim = options_.role_claim.starts_with('/')
                                 ? claims.find_pointer(options_.role_claim, error)
                                 : claims.get_object().if_contains(options_.role_claim);
  std::vector<std::string_view> roles;
  if (claim == nullptr) return roles;
  for (const json::value& role :
       claim->is_array() ? std::span(claim->get_array()) : std::span(claim, 1)) {
    if (role.is_string()) roles.emplace_back(role.get_string());
  }
  return roles;
}

}  // namespace belfry
