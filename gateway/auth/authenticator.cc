#include "gateway/auth/authenticator.h"

#include <fmt/format.h>
#include <algorithm>
#include <boost/asio/post.hpp>
#include <boost/json/value.hpp>
#include <boost/url/pct_string_view.hpp>

#include "absl/strings/str_split.h"
#include "common/base/digest.h"
#include "common/net/bearer.h"
#include "gateway/auth/dpop.h"

namespace belfry {
namespace {

Denial BadToken(std::string_view why) { return {Denial::Cause::kToken, std::string(why)}; }

// Returns the value of the first cookie called `name`, or an empty string. Browsers send the most
// specific cookie first.
std::string_view FindCookie(const HttpRequest& request, std::string_view name) {
  for (auto [line, end] = request.equal_range(http::field::cookie); line != end; ++line) {
    for (const absl::string_view cookie : absl::StrSplit(Absl(line->value()), ';')) {
      const std::pair<absl::string_view, absl::string_view> parts =
          absl::StrSplit(absl::StripAsciiWhitespace(cookie), absl::MaxSplits('=', 1));
      if (Std(parts.first) != name) continue;
      return Std(absl::StripSuffix(absl::StripPrefix(parts.second, "\""), "\""));
    }
  }
  return {};
}

// Servers percent-encode a cookie, and pages send it back either decoded or as it is.
bool SameCsrfToken(std::string_view cookie, std::string_view header) {
  const auto decoded = boost::urls::make_pct_string_view(cookie);
  return !header.empty() && (Sha256(header) == Sha256(cookie) ||
                             (decoded && Sha256(header) == Sha256(decoded->decode())));
}

// `why` completes "the token ...".
Denial Unverified(const absl::Status& why) {
  return BadToken("the token " + std::string(why.message()));
}

}  // namespace

struct Authenticator::PresentedToken {
  enum class Carrier : uint8_t { kBearer, kDpop, kCookie };

  Carrier carrier;
  std::string_view text;  // In the request.
  Jws jws;
};

Authenticator::Authenticator(AuthenticatorOptions options) : options_(std::move(options)) {
  if (!options_.secret.empty()) secret_ = VerifyingKey::FromSecret(options_.secret);
  if (options_.provider) provider_ = std::make_unique<KeyCache>(*options_.provider);
}

void Authenticator::Authenticate(const std::shared_ptr<Exchange>& exchange, Cookies cookies,
                                 const Done& done) const {
  std::variant<PresentedToken, Denial> found = FindToken(exchange->request(), cookies);
  if (const auto* denial = std::get_if<Denial>(&found)) return done(*denial);
  auto& token = std::get<PresentedToken>(found);

  // This picks a set of keys. Each key fixes its algorithms.
  const std::string_view algorithm = StringMember(token.jws.header, "alg");
  if (algorithm == "HS256") {
    if (!secret_) return done(BadToken("this gateway has no JWT_SECRET, which HS256 needs"));
    return done(Admit(*exchange, token, secret_->Verify(token.jws)));
  }
  if (const absl::Status known = CheckPublicKeyAlgorithm(token.jws); !known.ok()) {
    return done(BadToken(fmt::format("the token {}, or HS256", Std(known.message()))));
  }
  if (!provider_) {
    return done(BadToken(fmt::format("this gateway has no JWKS_URL, which {} needs", algorithm)));
  }

  const absl::Status verified = provider_->Cached()->Verify(token.jws);
  if (!absl::IsNotFound(verified)) return done(Admit(*exchange, token, verified));
  const auto judge = [this, exchange, token = std::move(token)](const auto& keys) -> Outcome {
    if (keys.ok()) return Admit(*exchange, token, (*keys)->Verify(token.jws));
    return Denial{Denial::Cause::kUnavailable, "the identity provider's keys cannot be fetched"};
  };
  // The callback is moved back to the worker, not copied, so that the connection is never destroyed
  // on the cache's thread.
  KeyCache::Done finish = [judge, done](const auto& keys) { done(judge(keys)); };
  provider_->Refresh(
      [finish = std::move(finish), executor = exchange->executor()](const auto& keys) mutable {
        asio::post(executor, std::bind_front(std::exchange(finish, nullptr), keys));
      });
}

std::variant<Authenticator::PresentedToken, Denial> Authenticator::FindToken(
    const HttpRequest& request, Cookies cookies) const {
  const std::string_view header = request[http::field::authorization];
  PresentedToken token{PresentedToken::Carrier::kBearer, BearerCredential(header)};
  if (token.text.empty()) token = {PresentedToken::Carrier::kDpop, Credential(header, "DPoP")};
  if (token.text.empty() && cookies == Cookies::kAccept && !options_.auth_cookie.empty()) {
    token = {PresentedToken::Carrier::kCookie, FindCookie(request, options_.auth_cookie)};
  }
  if (token.text.empty()) return BadToken("no Authorization: Bearer token was sent");
  const bool safe = request.method() == http::verb::get || request.method() == http::verb::head;
  if (token.carrier == PresentedToken::Carrier::kCookie && !safe &&
      !SameCsrfToken(FindCookie(request, options_.csrf_cookie), request["X-CSRF-Token"])) {
    return Denial{Denial::Cause::kCsrf,
                  "X-CSRF-Token must have the value of the cookie " + options_.csrf_cookie};
  }
  std::optional<Jws> jws = Jws::Parse(token.text);
  if (!jws) return BadToken("the token is not a JWT, whose header and claims are JSON objects");
  if (jws->header.contains("crit")) return BadToken("the token has a crit header");
  token.jws = *std::move(jws);
  return token;
}

Authenticator::Outcome Authenticator::Admit(const Exchange& exchange, const PresentedToken& token,
                                            const absl::Status& verified) const {
  if (!verified.ok()) return Unverified(verified);
  const absl::Time now = Now::Read().wall;
  absl::StatusOr<v1::Principal> who = options_.rules.Read(token.jws.claims, now);
  if (!who.ok()) return BadToken(Std(who.status().message()));
  v1::Caller caller;
  *caller.mutable_who() = *std::move(who);

  const auto* binding = token.jws.claims.if_contains("cnf");
  if (binding == nullptr) {
    if (token.carrier != PresentedToken::Carrier::kDpop) return caller;
    return BadToken("the token is not bound to a key (cnf), so it must be sent as a Bearer");
  }
  const std::string_view thumbprint =
      binding->is_object() ? StringMember(binding->get_object(), "jkt") : "";
  if (token.carrier == PresentedToken::Carrier::kBearer || thumbprint.empty()) {
    return BadToken("the token is bound to a key (cnf), so it works only with DPoP and a cnf.jkt");
  }
  const HttpRequest& request = exchange.request();
  if (request.count("DPoP") != 1) return Denial{Denial::Cause::kProof, "send one DPoP header"};
  absl::StatusOr<v1::Proof> proof =
      CheckProof(request["DPoP"],
                 {request.method_string(), options_.public_url, request[http::field::host],
                  exchange.url().path(), token.text, thumbprint},
                 now);
  if (!proof.ok()) return Denial{Denial::Cause::kProof, std::string(proof.status().message())};
  *caller.mutable_proof() = *std::move(proof);
  return caller;
}

}  // namespace belfry
