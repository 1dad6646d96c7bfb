// Topics, tokens and query parameters.

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/url/parse.hpp>

#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "belfry/v1/inbox.pb.h"
#include "common/base/clock.h"
#include "common/base/json.h"
#include "gateway/auth/dpop.h"
#include "gateway/auth/jws.h"
#include "gateway/auth/token_rules.h"
#include "gateway/auth/verifying_key.h"
#include "gateway/http/request_fields.h"
#include "tests/fuzz/fuzz.h"

namespace belfry::fuzz {

void Topics(std::string_view input) {
  static const TopicRules rules = Rules();
  if (!IsUtf8(input)) return;  // Protobuf and the WebSocket refuse it first.
  const absl::StatusOr<Topic> topic = rules.Parse(input);
  if (!topic.ok()) return Require(IsUtf8(Std(topic.status().message())), "an error is UTF-8");
  Require(topic->name.size() <= kTopicBytesCeiling, "a topic fits a binary frame");
  Require(topic->name == CanonicalTopic(input), "a topic has one spelling");
  const absl::StatusOr<Topic> again = rules.Parse(topic->name);
  Require(again.ok() && again->name == topic->name && again->gate() == topic->gate(),
          "a canonical topic stands for itself");
  Require(!topic->automatic() || IsUserId(topic->subject()), "a user's topic names a user");
  Require(topic->kind != TopicKind::kConnection ||
              ConnectionId::Parse(topic->subject()).value_or(ConnectionId()).ToString() ==
                  topic->subject(),
          "a connection has one spelling");
  Require(CheckJson(Quoted(topic->name)).ok(), "a quoted topic is JSON");
}

// Lines are a token's parts before base64url, which lets the fuzzer reach the JSON.
void Tokens(std::string_view input) {
  static const VerifyingKey secret = VerifyingKey::FromSecret(std::string(32, 's'));
  static const std::array<TokenRules, 2> all_rules{{{.admin_roles = {"admin"},
                                                     .role_claim = "role",
                                                     .session_claim = "sid",
                                                     .tenant_claim = "org"},
                                                    {.issuer = "issuer",
                                                     .audiences = {"audience"},
                                                     .admin_roles = {"admin"},
                                                     .role_claim = "/realm/roles"}}};
  std::string encoded;
  for (const absl::string_view part : absl::StrSplit(Absl(input), absl::MaxSplits('\n', 2))) {
    encoded += (encoded.empty() ? "" : ".") + absl::WebSafeBase64Escape(part);
  }
  const absl::Time now = absl::FromUnixSeconds(1000);
  for (const std::string_view text : {input, std::string_view(encoded)}) {
    const std::optional<Jws> jws = Jws::Parse(text);
    if (!jws) continue;
    Require(!secret.Verify(*jws).ok(), "no signature can be guessed");
    for (const TokenRules& rules : all_rules) {
      const absl::StatusOr<v1::Principal> who = rules.Read(jws->claims, now);
      if (!who.ok()) continue;
      Require(IsUtf8(who->user()) && IsUserId(who->user()), "a user's id is fit for the link");
      Require(
          IsUtf8(who->details().session()) && std::ranges::all_of(who->details().tenants(), IsUtf8),
          "a session and tenants are fit for the link");
      Require(FromTimestamp(who->expires_at()) >= now, "a token has not expired");
    }
    std::string thumbprint;
    if (const auto* jwk = jws->header.if_contains("jwk")) {
      if (const auto key = VerifyingKey::FromJwk(*jwk); key.ok()) thumbprint = key->Thumbprint();
    }
    const absl::Status proof =
        CheckProof(text, {"POST", "", "host", "/api/rt/ticket", "token", thumbprint}, now).status();
    Require(!proof.ok() && IsUtf8(Std(proof.message())), "no proof can be guessed");
  }
}

void Query(std::string_view input) {
  const std::string target = "/api/notifications?" + std::string(input);
  const auto url = boost::urls::parse_origin_form(target);
  if (!url) return;
  v1::ListRequest request;
  if (const absl::Status status = FillRequest({}, *url, /*body=*/"", request); !status.ok()) {
    return Require(absl::IsInvalidArgument(status) && IsUtf8(Std(status.message())),
                   "a refusal can be sent");
  }
  for (const google::protobuf::Timestamp& time : {request.before(), request.after()}) {
    Require(time.nanos() >= 0 && time.nanos() < 1'000'000'000, "a time is well formed");
    Require(ToTimestamp(FromTimestamp(time)).seconds() == time.seconds(), "a time is in range");
  }
}

}  // namespace belfry::fuzz
