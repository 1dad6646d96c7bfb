#include "gateway/auth/jws.h"

extern "C" {
#include <jose/jwk.h>
#include <jose/jws.h>
}

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "common/base/text.h"

namespace belfry {
namespace {

namespace json = boost::json;

std::shared_ptr<const json_t> Own(json_t* value) {
  return {value, [](json_t* owned) { json_decref(owned); }};
}

bool DecodePart(const std::string& part, json::object& object) {
  std::string text;
  json::error_code error;
  if (!absl::WebSafeBase64Unescape(part, &text)) return false;
  json::value value = json::parse(text, error);
  if (value.is_object()) object = std::move(value.get_object());
  return value.is_object();
}

bool IsForVerifying(const json::object& jwk) {
  const json::value* operations = jwk.if_contains("key_ops");
  return (!jwk.contains("use") || StringMember(jwk, "use") == "sig") && !jwk.contains("d") &&
         (operations == nullptr ||
          (operations->is_array() &&
           std::ranges::count(operations->get_array(), json::value("verify")) > 0));
}

}  // namespace

std::optional<Jws> Jws::Parse(std::string_view text) {
  std::vector<std::string> parts = absl::StrSplit(Absl(text), absl::MaxSplits('.', 3));
  Jws jws;
  if (parts.size() != 3 || !DecodePart(parts[0], jws.header) || !DecodePart(parts[1], jws.claims)) {
    return std::nullopt;
  }
  std::ranges::move(parts, jws.parts.begin());
  return jws;
}

VerifyingKey::VerifyingKey(std::string_view algorithm, json::object jwk) : algorithm_(algorithm) {
  jwk["alg"] = algorithm;
  jwk_ = Own(json_loads(json::serialize(jwk).c_str(), 0, nullptr));
}

VerifyingKey VerifyingKey::FromSecret(std::string_view secret) {
  return {"HS256", {{"kty", "oct"}, {"k", absl::WebSafeBase64Escape(Absl(secret))}}};
}

std::optional<VerifyingKey> VerifyingKey::FromJwk(const json::value& jwk) {
  if (!jwk.is_object() || !IsForVerifying(jwk.get_object())) return std::nullopt;
  const auto text = [&](std::string_view name) { return StringMember(jwk.get_object(), name); };
  const auto bits = [&](std::string_view name) { return text(name).size() * 6 / 8 * 8; };
  std::optional<VerifyingKey> key;
  // The upper bounds are for keys in DPoP proofs, with which a client could make verifying slow.
  if (text("kty") == "RSA" && bits("n") >= 2048 && bits("n") <= 8200 && bits("e") <= 64) {
    key = VerifyingKey("RS256", {{"kty", "RSA"}, {"n", text("n")}, {"e", text("e")}});
  } else if (text("kty") == "EC" && text("crv") == "P-256") {
    key = VerifyingKey("ES256",
                       {{"kty", "EC"}, {"crv", "P-256"}, {"x", text("x")}, {"y", text("y")}});
  }
  if (!key || !key->jwk_ || (!text("alg").empty() && text("alg") != key->algorithm_)) {
    return std::nullopt;
  }
  key->id_ = text("kid");
  return key;
}

bool VerifyingKey::Signed(const Jws& jws) const {
  if (StringMember(jws.header, "alg") != algorithm_) return false;
  const auto flattened =
      Own(json_pack("{s:s,s:s,s:s}", "protected", jws.parts[0].c_str(), "payload",
                    jws.parts[1].c_str(), "signature", jws.parts[2].c_str()));
  return flattened && jose_jws_ver(nullptr, flattened.get(), nullptr, jwk_.get(), /*all=*/false);
}

std::string VerifyingKey::Thumbprint() const {
  const auto print = Own(jose_jwk_thp(nullptr, jwk_.get(), "S256"));
  return print ? json_string_value(print.get()) : "";
}

std::string_view StringMember(const json::object& object, std::string_view name) {
  const json::value* member = object.if_contains(name);
  return member != nullptr && member->is_string() ? member->get_string() : std::string_view();
}

std::optional<absl::Time> TimeMember(const json::object& object, std::string_view name) {
  const json::value* member = object.if_contains(name);
  if (member == nullptr || !member->is_number()) return std::nullopt;
  return absl::UnixEpoch() + absl::Seconds(member->to_number<double>());
}

}  // namespace belfry
