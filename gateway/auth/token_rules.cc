#include "gateway/auth/token_rules.h"

#include <fmt/format.h>
#include <algorithm>
#include <boost/json/value.hpp>
#include <span>

#include "common/base/clock.h"
#include "common/base/ids.h"
#include "common/base/text.h"
#include "gateway/auth/jws.h"

namespace belfry {
namespace {

namespace json = boost::json;

// Clocks differ, and a token is often used in the second in which it was made.
constexpr absl::Duration kNotBeforeLeeway = absl::Seconds(30);

absl::Status Refused(std::string_view why) { return absl::UnauthenticatedError(Absl(why)); }

// Whether a claim, which may be a string or a list, has one of `wanted`.
bool Names(const json::value* claim, const std::vector<std::string>& wanted) {
  if (claim == nullptr) return false;
  return std::ranges::any_of(
      claim->is_array() ? std::span(claim->get_array()) : std::span(claim, 1),
      [&](const json::value& item) {
        return item.is_string() &&
               std::ranges::count(wanted, std::string_view(item.get_string())) > 0;
      });
}

}  // namespace

absl::StatusOr<v1::Principal> TokenRules::Read(const json::value& claims, absl::Time now) const {
  const json::object& object = claims.get_object();
  if (!issuer.empty() && StringMember(object, "iss") != issuer) {
    return Refused("the token's iss is not JWT_ISSUER");
  }
  if (!audiences.empty() && !Names(object.if_contains("aud"), audiences)) {
    return Refused("the token's aud does not name JWT_AUDIENCE");
  }
  const std::string_view user = StringMember(object, "sub");
  if (!IsUserId(user)) {
    return Refused(fmt::format("the token needs a sub: a string of {}", kUserIdRule));
  }
  const std::optional<absl::Time> expiry = TimeMember(object, "exp");
  if (!expiry) return Refused("the token needs an exp: a number of seconds since 1970");
  if (*expiry <= now) return Refused("the token has expired");
  if (object.contains("nbf") &&
      TimeMember(object, "nbf").value_or(absl::InfiniteFuture()) > now + kNotBeforeLeeway) {
    return Refused("the token is not valid yet (nbf)");
  }
  json::error_code error;
  const json::value* roles = role_claim.starts_with('/') ? claims.find_pointer(role_claim, error)
                                                         : object.if_contains(role_claim);
  if (Names(roles, {"anonymous"})) return Refused("the token has the role anonymous");
  // Supabase gives a visitor who has not signed up the role `authenticated`, and this claim.
  if (const json::value* flag = object.if_contains("is_anonymous");
      flag != nullptr && *flag == true) {
    return Refused("the token has is_anonymous: true");
  }

  v1::Principal who;
  who.set_user(CanonicalId(user));
  who.set_admin(Names(roles, admin_roles));
  *who.mutable_expires_at() = ToTimestamp(*expiry);
  if (const auto issued = TimeMember(object, "iat")) {
    if (*issued > now + kNotBeforeLeeway) return Refused("the token's iat is in the future");
    *who.mutable_signed_in_at() = ToTimestamp(std::min(*issued, now));
    if (*issued > now) *who.mutable_postdated_to() = ToTimestamp(*issued);
  }
  return who;
}

}  // namespace belfry
