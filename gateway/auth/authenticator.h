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

struct Denial {
  enum class Kind : uint8_t {
    kToken,
    kProof,
    kCsrf,
    kUnavailable,  // The token could not be judged.
  };

  Kind kind;
  std::string message;  // Quotes nothing from the request.
};

// Finds out who sent an HTTP request. Safe to share between threads.
class Authenticator {
 public:
  struct Options {
    std::string secret;    // For HS256. May be empty.
    std::string jwks_url;  // Likewise, for RS256 and ES256.
    TokenRules rules;
    std::string public_url;
    std::string auth_cookie;  // Both are set, or neither.
    std::string csrf_cookie;
  };

  enum class Cookies : uint8_t { kAccept, kIgnore };

  // The broker has yet to say whether the user is cut off, and whether the proof is new.
  using Outcome = std::variant<v1::Caller, Denial>;
  using Done = std::function<void(const Outcome&)>;

  explicit Authenticator(Options options);

  // Calls `done` on the exchange's executor: at once, unless keys must be fetched.
  void Authenticate(const std::shared_ptr<Exchange>& exchange, Cookies cookies,
                    const Done& done) const;

  absl::Status Readiness() const { return provider_ ? provider_->Readiness() : absl::OkStatus(); }

  // Call before the executors are destroyed, once they have stopped.
  void Stop() {
    if (provider_) provider_->Stop();
  }

 private:
  struct Presented;

  std::variant<Presented, Denial> FindToken(const HttpRequest& request, Cookies cookies) const;
  // For a token whose signature is right.
  Outcome Admit(const Exchange& exchange, const Presented& token) const;

  Options options_;
  std::optional<VerifyingKey> secret_;
  std::unique_ptr<KeyCache> provider_;
};

}  // namespace belfry
