#include "gateway/auth/key_set.h"

#include <fmt/format.h>
#include <boost/json/parse.hpp>
#include <chrono>

#include "absl/strings/strip.h"
#include "common/base/json.h"
#include "common/base/text.h"

namespace belfry {
namespace {

namespace json = boost::json;

// An answer that is not a JSON object gives an empty one.
absl::StatusOr<json::object> FetchObject(const std::string& url, HttpClient& http) {
  const absl::StatusOr<std::string> body =
      http.Fetch({.url = url, .timeout = std::chrono::seconds(3), .obey_proxy_variables = true});
  if (!body.ok()) return body.status();
  json::error_code error;
  json::value parsed = json::parse(*body, error);
  return parsed.is_object() ? std::move(parsed.get_object()) : json::object();
}

// OpenID Connect Discovery 1.0, section 4.
absl::StatusOr<std::string> DiscoverJwksUrl(const std::string& issuer, HttpClient& http) {
  const auto failure = [](std::string_view why) {
    return absl::UnavailableError(
        fmt::format("at /.well-known/openid-configuration, {}; or set JWKS_URL", why));
  };
  const absl::StatusOr<json::object> document = FetchObject(
      std::string(absl::StripSuffix(issuer, "/")) + "/.well-known/openid-configuration", http);
  if (!document.ok()) return failure(Std(document.status().message()));
  const std::string_view url = StringMember(*document, "jwks_uri");
  if (!IsHttpsUrl(url)) return failure("there is no jwks_uri with https");
  if (const std::string_view named = StringMember(*document, "issuer"); named != issuer) {
    return failure(fmt::format("the issuer is {}, which JWT_ISSUER must equal", Quoted(named)));
  }
  return std::string(url);
}

}  // namespace

absl::StatusOr<KeySet> KeySet::Fetch(const KeySource& source, HttpClient& http) {
  const absl::StatusOr<std::string> url =
      source.jwks_url.empty() ? DiscoverJwksUrl(source.issuer, http) : source.jwks_url;
  if (!url.ok()) return url.status();
  const absl::StatusOr<json::object> document = FetchObject(*url, http);
  if (!document.ok()) return document.status();
  const json::value* listed = document->if_contains("keys");
  if (listed == nullptr || !listed->is_array()) {
    return absl::UnavailableError(
        "the answer is not a key set; the URL is the provider's jwks_uri");
  }
  KeySet set;
  for (const json::value& jwk : listed->get_array()) {
    if (absl::StatusOr<VerifyingKey> key = VerifyingKey::FromJwk(jwk); key.ok()) {
      set.usable_.push_back(*std::move(key));
    } else if (jwk.is_object()) {
      set.unusable_.push_back({std::string(StringMember(jwk.get_object(), "kid")),
                               std::string(key.status().message())});
    }
  }
  return set;
}

absl::Status KeySet::Verify(const Jws& jws) const {
  const std::string_view id = StringMember(jws.header, "kid");
  absl::Status failure;
  for (const VerifyingKey& key : usable_) {
    if (!id.empty() && id != key.id()) continue;
    absl::Status verified = key.Verify(jws);
    if (verified.ok()) return verified;
    if (!id.empty()) failure.Update(verified);
  }
  if (!failure.ok()) return failure;
  for (const auto& [unusable_id, why] : unusable_) {
    if (id == unusable_id || (id.empty() && empty())) {
      return absl::NotFoundError("is signed with a key that " + why);
    }
  }
  return absl::NotFoundError("is not signed with any of the identity provider's keys");
}

std::string KeySet::Describe() const {
  std::string text = fmt::format("{} keys that can be used", usable_.size());
  for (const auto& [id, why] : unusable_) text += fmt::format("; the key {} {}", Quoted(id), why);
  return text;
}

}  // namespace belfry
