#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>

#include "belfry/v1/link.pb.h"
#include "common/net/http_server.h"
#include "gateway/auth/key_cache.h"
#include "gateway/auth/token_rules.h"

namespace belfry {

// The reason why a request could not be authenticated.
struct Denial {
  enum class Cause : uint8_t {
    kToken,
    kProof,
    kCsrf,
    kUnavailable,  // The token could not be judged.
  };

  Cause cause;
  std::string message;  // It never quotes the request, so it is safe to log.
};

struct AuthenticatorOptions {
  std::string secret;                 // Verifies HS256 tokens. May be empty.
  std::optional<KeySource> provider;  // Has the keys for the other algorithms.
  TokenRules rules;
  std::string public_url;
  // The names of the cookies that carry the token and the CSRF token. Both are set, or neither.
  std::string auth_cookie;
  std::string csrf_cookie;
};

// Finds out who sent an HTTP request. Thread-safe.
class Authenticator {
 public:
  enum class Cookies : uint8_t { kAccept, kIgnore };

  // A Caller has a valid token. The broker must still check that the user has not been
  // disconnected, and that a DPoP proof has not been used before.
  using Outcome = std::variant<v1::Caller, Denial>;
  using Done = std::function<void(const Outcome&)>;

  explicit Authenticator(AuthenticatorOptions options);

  // Calls `done` on the exchange's executor: at once, unless keys must be fetched.
  void Authenticate(const std::shared_ptr<Exchange>& exchange, Cookies cookies,
                    const Done& done) const;

  // Fails until the identity provider's keys, if there is a provider, have been fetched once.
  absl::Status Readiness() const { return provider_ ? provider_->Readiness() : absl::OkStatus(); }

  // Stops fetching keys. Call it after the workers' executors have stopped, and before they are
  // destroyed.
  void Stop() {
    if (provider_) provider_->Stop();
  }

 private:
  struct PresentedToken;

  std::variant<PresentedToken, Denial> FindToken(const HttpRequest& request, Cookies cookies) const;
  // Checks the claims and the key binding of a token. `verified` is the check of its signature.
  Outcome Admit(const Exchange& exchange, const PresentedToken& token,
                const absl::Status& verified) const;

  AuthenticatorOptions options_;
  std::optional<VerifyingKey> secret_;
  std::unique_ptr<KeyCache> provider_;
};

}  // namespace belfry
