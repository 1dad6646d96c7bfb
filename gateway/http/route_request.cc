#include "gateway/http/route_request.h"

#include <fmt/format.h>
#include <utility>
#include <variant>

#include "common/net/bearer.h"
#include "gateway/auth/verifying_key.h"

namespace belfry {

void RouteRequest::SignIn(Authenticator::Cookies cookies,
                          std::function<void(const v1::Caller&)> done) const {
  shared.authenticator.Authenticate(
      exchange, cookies, [*this, done = std::move(done)](const Authenticator::Outcome& outcome) {
        if (const auto* denial = std::get_if<Denial>(&outcome)) {
          shared.audit.Write({.reason = denial->message});
          return Deny(*denial);
        }
        const auto& caller = std::get<v1::Caller>(outcome);
        if (route->rate_limited && !shared.rates.Admit(caller.who().user()))
          return Refuse(v1::REFUSAL_RATE_LIMITED);
        done(caller);
      });
}

void RouteRequest::Respond(HttpResponse response) const {
  response.set(http::field::vary, "Origin");
  if (cors) {
    response.set(http::field::access_control_allow_origin, http()[http::field::origin]);
    response.set(http::field::access_control_expose_headers,
                 "Belfry-User, Date, Retry-After, WWW-Authenticate");
    if (cors_credentials) response.set(http::field::access_control_allow_credentials, "true");
  }
  // Closing makes a proxy take its next request to another gateway.
  if (close_connection || shared.draining) response.set(http::field::connection, "close");
  shared.responses.Count(response.result());
  exchange->Respond(std::move(response));
}

void RouteRequest::Deny(const Denial& denial) const {
  std::string_view challenge = "invalid_token";
  switch (denial.cause) {
    case Denial::Cause::kCsrf:
      return Respond(ErrorResponse(http::status::forbidden, "csrf_failed", denial.message));
    case Denial::Cause::kUnavailable:
      return Respond(
          ErrorResponse(http::status::service_unavailable, "unavailable", denial.message));
    case Denial::Cause::kProof:
      challenge = "invalid_dpop_proof";
      break;
    case Denial::Cause::kToken:
      break;
  }
  HttpResponse response =
      ErrorResponse(http::status::unauthorized, route->unauthorized_error, denial.message);
  if (denial.cause == Denial::Cause::kProof ||
      !Credential(http()[http::field::authorization], "DPoP").empty()) {
    response.set(http::field::www_authenticate,
                 fmt::format(R"(DPoP error="{}", algs="{}")", challenge,
                             fmt::join(kPublicKeyAlgorithms, " ")));
  }
  Respond(std::move(response));
}

void RouteRequest::Refuse(v1::Refusal refusal) const {
  const auto too_many = [&](std::string_view error, std::string_view message) {
    Respond(ErrorResponse(http::status::too_many_requests, error, message));
  };
  switch (refusal) {
    case v1::REFUSAL_BAD_CREDENTIALS:
      return Deny({Denial::Cause::kToken, "the ticket is unknown, used or expired"});
    case v1::REFUSAL_REMOVED:
      return Deny({Denial::Cause::kToken,
                   "a backend has disconnected this user or this session; sign in again"});
    case v1::REFUSAL_PROOF_USED:
      return Deny({Denial::Cause::kProof,
                   "the DPoP proof has been used, or is older than the broker's start"});
    case v1::REFUSAL_TOO_MANY_CONNECTIONS:
      return too_many("too_many_connections",
                      "this user has MAX_CONNECTIONS_PER_USER sockets on this gateway");
    case v1::REFUSAL_TOO_MANY_TICKETS:
      return too_many("too_many_tickets", "this user holds 256 unused tickets");
    case v1::REFUSAL_RATE_LIMITED:
      return too_many("rate_limited", "this user is making too many requests");
    default:
      return Deny({Denial::Cause::kUnavailable, "the broker cannot answer now; try again"});
  }
}

}  // namespace belfry
