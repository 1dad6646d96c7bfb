#include "gateway/auth/token_rules.h"

#include <fmt/format.h>
#include <algorithm>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <span>

#include "common/base/clock.h"
#include "common/base/ids.h"
#include "common/base/text.h"
#include "common/protocol/principal.h"
#include "gateway/auth/jws.h"

namespace belfry {
namespace {

namespace json = boost::json;

// Clocks differ, and a token is often used in the second in which it was made.
constexpr absl::Duration kNotBeforeLeeway = absl::Seconds(30);

absl::Status Refused(std::string_view why) { return absl::UnauthenticatedError(Absl(why)); }

// A claim that is missing reads as null.
const json::value& Claim(const json::value& claims, const std::string& name) {
  static const json::value missing;
  if (name.empty()) return missing;
  json::error_code error;
  const json::value* found = name.starts_with('/') ? claims.find_pointer(name, error)
                                                   : claims.get_object().if_contains(name);
  return found == nullptr ? missing : *found;
}

// Returns a string as it is and an integer in decimal, and otherwise an empty string.
std::string IdText(const json::value& value) {
  if (value.is_int64() || value.is_uint64()) return json::serialize(value);
  return value.is_string() ? std::string(value.get_string()) : "";
}

// Returns the ids in a claim that is one id, a list of them, or an object that has them as its
// keys. A key whose value is false or null does not count.
std::vector<std::string> IdsIn(const json::value& claim) {
  std::vector<std::string> ids;
  if (const json::object* object = claim.if_object()) {
    for (const auto& [key, value] : *object) {
      if (!value.is_null() && value != false) ids.emplace_back(key);
    }
  } else if (claim.is_array()) {
    for (const json::value& item : claim.get_array()) ids.push_back(IdText(item));
  } else if (!claim.is_null() && claim != "") {
    ids.push_back(IdText(claim));
  }
  return ids;
}

bool HasAnyOf(const std::vector<std::string>& ids, const std::vector<std::string>& wanted) {
  return std::ranges::find_first_of(ids, wanted) != ids.end();
}

// Cognito and Clerk name only the client that a token was issued to.
absl::Status CheckAudience(const json::object& claims, const std::vector<std::string>& audiences) {
  for (const std::string_view name : {"aud", "client_id", "azp"}) {
    const json::value* claim = claims.if_contains(name);
    if (claim == nullptr) continue;
    if (!claim->is_object() && HasAnyOf(IdsIn(*claim), audiences)) return absl::OkStatus();
    return Refused(fmt::format("the token's {} does not name JWT_AUDIENCE", name));
  }
  return Refused("the token has no aud, client_id or azp to name JWT_AUDIENCE");
}

absl::Status ReadTimes(const json::object& claims, absl::Time now, v1::Principal& who) {
  const std::optional<absl::Time> expiry = TimeMember(claims, "exp");
  if (!expiry) return Refused("the token needs an exp: a number of seconds since 1970");
  if (*expiry <= now) return Refused("the token has expired");
  if (claims.contains("nbf") &&
      TimeMember(claims, "nbf").value_or(absl::InfiniteFuture()) > now + kNotBeforeLeeway) {
    return Refused("the token is not valid yet (nbf)");
  }
  *who.mutable_expires_at() = ToTimestamp(*expiry);
  if (const auto issued = TimeMember(claims, "iat")) {
    if (*issued > now + kNotBeforeLeeway) return Refused("the token's iat is in the future");
    *who.mutable_signed_in_at() = ToTimestamp(std::min(*issued, now));
    if (*issued > now) *who.mutable_details()->mutable_postdated_to() = ToTimestamp(*issued);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::Principal> TokenRules::Read(const json::value& claims, absl::Time now) const {
  const json::object& object = claims.get_object();
  if (!issuer.empty() && StringMember(object, "iss") != issuer) {
    return Refused("the token's iss is not JWT_ISSUER");
  }
  absl::Status status = audiences.empty() ? absl::OkStatus() : CheckAudience(object, audiences);
  if (!status.ok()) return status;
  const json::string* user = Claim(claims, user_claim).if_string();
  if (user == nullptr || !IsUserId(*user)) {
    return Refused(fmt::format("the token needs a {}: a string of {}",
                               user_claim == "sub" ? "sub" : user_claim + " (JWT_USER_CLAIM)",
                               kUserIdRule));
  }
  v1::Principal who;
  if (status = ReadTimes(object, now, who); !status.ok()) return status;
  const std::vector<std::string> roles = IdsIn(Claim(claims, role_claim));
  if (HasAnyOf(roles, {"anonymous"})) return Refused("the token has the role anonymous");
  // Supabase gives a visitor who has not signed up the role `authenticated`, and this claim.
  if (Claim(claims, "is_anonymous") == true) return Refused("the token has is_anonymous: true");
  if (status = SetTenants(who, IdsIn(Claim(claims, tenant_claim))); !status.ok()) {
    return Refused(
        fmt::format("the token's {} (JWT_TENANT_CLAIM): {}", tenant_claim, Std(status.message())));
  }
  who.set_user(CanonicalId(*user));
  who.set_admin(HasAnyOf(roles, admin_roles));
  // A token whose session cannot be read has none, and so is ended by every logout of its user.
  if (const std::string session = IdText(Claim(claims, session_claim)); IsSessionId(session)) {
    who.mutable_details()->set_session(CanonicalId(session));
  }
  return who;
}

}  // namespace belfry
