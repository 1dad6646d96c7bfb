#include "gateway/auth/verifying_key.h"

extern "C" {
#include <jose/jws.h>
}

#include <fmt/format.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <algorithm>
#include <boost/json/serialize.hpp>
#include <memory>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "common/base/digest.h"
#include "common/base/text.h"

namespace belfry {
namespace {

namespace json = boost::json;

constexpr size_t kEd25519KeyBytes = 32;

// Returns the name of an algorithm, a type of key or a curve, if it is harmless to repeat.
std::string_view Printable(std::string_view name) {
  const auto plain = [](char c) { return absl::ascii_isalnum(c) || c == '-'; };
  return !name.empty() && name.size() <= 16 && std::ranges::all_of(name, plain) ? name : "unknown";
}

absl::Status Unusable(std::string_view why) { return absl::UnauthenticatedError(Absl(why)); }

// Text that is not base64url gives no bytes.
std::string FromBase64Url(std::string_view text) {
  std::string bytes;
  return absl::WebSafeBase64Unescape(Absl(text), &bytes) ? bytes : "";
}

const unsigned char* Unsigned(const std::string& bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

std::shared_ptr<const json_t> Own(json_t* value) {
  return {value, [](json_t* owned) { json_decref(owned); }};
}

bool JoseVerifies(const std::shared_ptr<const json_t>& jwk, const Jws& jws) {
  const auto flattened =
      Own(json_pack("{s:s,s:s,s:s}", "protected", jws.parts[0].c_str(), "payload",
                    jws.parts[1].c_str(), "signature", jws.parts[2].c_str()));
  return jwk && flattened &&
         jose_jws_ver(nullptr, flattened.get(), nullptr, jwk.get(), /*all=*/false);
}

// libjose has no EdDSA.
bool Ed25519Verifies(const std::string& public_key, const Jws& jws) {
  const std::unique_ptr<EVP_PKEY, void (*)(EVP_PKEY*)> key(
      EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, nullptr, Unsigned(public_key),
                                  public_key.size()),
      EVP_PKEY_free);
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(),
                                                                   EVP_MD_CTX_free);
  const std::string input = jws.parts[0] + '.' + jws.parts[1];
  const std::string signature = FromBase64Url(jws.parts[2]);
  return key && context &&
         EVP_DigestVerifyInit(context.get(), nullptr, nullptr, nullptr, key.get()) == 1 &&
         EVP_DigestVerify(context.get(), Unsigned(signature), signature.size(), Unsigned(input),
                          input.size()) == 1;
}

bool IsForVerifying(const json::object& jwk) {
  const json::value* operations = jwk.if_contains("key_ops");
  return (!jwk.contains("use") || StringMember(jwk, "use") == "sig") &&
         (operations == nullptr ||
          (operations->is_array() &&
           std::ranges::count(operations->get_array(), json::value("verify")) > 0));
}

}  // namespace

absl::Status CheckPublicKeyAlgorithm(const Jws& jws) {
  const std::string_view algorithm = StringMember(jws.header, "alg");
  if (std::ranges::count(kPublicKeyAlgorithms, algorithm) > 0) return absl::OkStatus();
  return Unusable(fmt::format("has the algorithm {}, which is not supported: use one of {}",
                              Printable(algorithm), fmt::join(kPublicKeyAlgorithms, ", ")));
}

VerifyingKey::VerifyingKey(std::vector<std::string_view> algorithms, json::object members)
    : algorithms_(std::move(algorithms)), canonical_jwk_(json::serialize(members)) {
  if (members["kty"] == "OKP") {
    signed_ = std::bind_front(Ed25519Verifies, FromBase64Url(StringMember(members, "x")));
  } else {
    signed_ = std::bind_front(JoseVerifies, Own(json_loads(canonical_jwk_.c_str(), 0, nullptr)));
  }
}

VerifyingKey VerifyingKey::FromSecret(std::string_view secret) {
  return {{"HS256"}, {{"k", absl::WebSafeBase64Escape(Absl(secret))}, {"kty", "oct"}}};
}

absl::StatusOr<VerifyingKey> VerifyingKey::FromPublicMembers(const json::object& jwk) {
  const auto text = [&](std::string_view name) { return StringMember(jwk, name); };
  const auto bits = [&](std::string_view name) { return text(name).size() * 6 / 8 * 8; };
  if (text("kty") == "RSA") {
    // The upper bounds are for keys in DPoP proofs, with which a client could make verifying slow.
    if (bits("n") < 2048 || bits("n") > 8200) {
      return Unusable(fmt::format("is RSA of {} bits, and needs 2,048 to 8,192", bits("n")));
    }
    if (bits("e") > 64) return Unusable("is RSA with an exponent of over 64 bits");
    return VerifyingKey({"RS256", "PS256"}, {{"e", text("e")}, {"kty", "RSA"}, {"n", text("n")}});
  }
  if (text("kty") == "EC" && text("crv") == "P-256") {
    return VerifyingKey({"ES256"},
                        {{"crv", "P-256"}, {"kty", "EC"}, {"x", text("x")}, {"y", text("y")}});
  }
  if (text("kty") == "OKP" && text("crv") == "Ed25519") {
    if (FromBase64Url(text("x")).size() != kEd25519KeyBytes) return Unusable("has a malformed x");
    return VerifyingKey({"EdDSA", "Ed25519"},
                        {{"crv", "Ed25519"}, {"kty", "OKP"}, {"x", text("x")}});
  }
  return Unusable(fmt::format("is of the type {}, and not RSA, P-256 or Ed25519",
                              Printable(text(jwk.contains("crv") ? "crv" : "kty"))));
}

absl::StatusOr<VerifyingKey> VerifyingKey::FromJwk(const json::value& jwk) {
  const json::object* object = jwk.if_object();
  if (object == nullptr) return Unusable("is not a JSON object");
  if (object->contains("d")) return Unusable("has a private part");
  if (!IsForVerifying(*object)) return Unusable("is not meant for signatures (use, key_ops)");
  absl::StatusOr<VerifyingKey> key = FromPublicMembers(*object);
  if (!key.ok()) return key;
  key->id_ = StringMember(*object, "kid");
  const std::string_view algorithm = StringMember(*object, "alg");
  if (algorithm.empty()) return key;
  const auto named = std::ranges::find(key->algorithms_, algorithm);
  if (named == key->algorithms_.end()) {
    return Unusable(fmt::format("is for the algorithm {}, and not {}", Printable(algorithm),
                                fmt::join(key->algorithms_, " or ")));
  }
  if (StringMember(*object, "kty") == "RSA") key->algorithms_ = {*named};
  return key;
}

absl::Status VerifyingKey::Verify(const Jws& jws) const {
  const std::string_view algorithm = StringMember(jws.header, "alg");
  if (std::ranges::count(algorithms_, algorithm) == 0) {
    return Unusable(fmt::format("has the algorithm {}, and its key is for {}", Printable(algorithm),
                                fmt::join(algorithms_, " or ")));
  }
  if (signed_(jws)) return absl::OkStatus();
  ERR_clear_error();  // The thread's next TLS operation would take the error for its own.
  return Unusable("has a wrong signature");
}

std::string VerifyingKey::Thumbprint() const {
  return absl::WebSafeBase64Escape(Sha256(canonical_jwk_));
}

}  // namespace belfry
