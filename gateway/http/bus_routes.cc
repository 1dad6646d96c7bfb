#include "gateway/http/bus_routes.h"

#include <boost/json/serialize.hpp>
#include <string>
#include <utility>

#include "common/base/ids.h"
#include "gateway/http/route_request.h"
#include "gateway/websocket/handshake.h"

namespace belfry {
namespace {

// What a client has asked for in its upgrade request.
struct UpgradeTerms {
  std::string subprotocol;  // The ticket with its prefix, or empty if the client sent a token.
  bool gaps = false;        // Whether the client understands rt.gap.
};

// Starts a question for the broker. It carries the caller's proof if there is one.
v1::Up QuestionFor(const v1::Caller& caller) {
  v1::Up question;
  if (caller.has_proof()) *question.mutable_proof() = caller.proof();
  return question;
}

void OpenSocket(const RouteRequest& request, const UpgradeTerms& terms, v1::Up question) {
  // This is checked before the broker is asked, so that a broken handshake spends no ticket.
  if (auto fault = HandshakeFault(request.http())) return request.Respond(*std::move(fault));
  request.local.worker.Ask(std::move(question), [request, terms](const v1::Down& answer) {
    if (!answer.has_opened()) return request.Refuse(answer.refused());
    request.local.websockets.Accept(request.exchange->TakeOver(), terms.subprotocol, answer,
                                    terms.gaps);
  });
}

void ServeTicket(const RouteRequest& request) {
  request.SignIn(Authenticator::Cookies::kAccept, [request](const v1::Caller& caller) {
    v1::Up question = QuestionFor(caller);
    *question.mutable_mint_ticket() = caller.who();
    request.local.worker.Ask(std::move(question), [request](const v1::Down& answer) {
      if (!answer.has_ticket()) return request.Refuse(answer.refused());
      const boost::json::object body{
          {"ticket", answer.ticket().ticket()},
          {"expires_in_seconds", answer.ticket().expires_in_seconds()},
          {"subprotocol", answer.ticket().subprotocol()},
      };
      request.Respond(JsonResponse(http::status::ok, boost::json::serialize(body)));
    });
  });
}

void ServeWebSocket(const RouteRequest& request) {
  UpgradeTerms terms;
  terms.subprotocol = FindSubprotocol(request.http(), kTicketPrefix);
  for (const auto& param : request.exchange->url().params()) {
    if (param.key == "gaps") terms.gaps = param.value == "1" || param.value == "true";
  }
  if (terms.subprotocol.empty()) {
    // Any page can make a browser send its cookies with an upgrade, and no CSRF header fits there.
    return request.SignIn(Authenticator::Cookies::kIgnore, [request, terms](const auto& caller) {
      v1::Up question = QuestionFor(caller);
      *question.mutable_open()->mutable_verified() = caller.who();
      OpenSocket(request, terms, std::move(question));
    });
  }
  // Only a UUID may go on the link, where bytes that are not UTF-8 would break it for everyone.
  const std::string ticket = terms.subprotocol.substr(kTicketPrefix.size());
  if (!IsUuid(ticket)) {
    request.shared.audit.Write({.reason = "bad_ticket"});
    return request.Refuse(v1::REFUSAL_BAD_CREDENTIALS);
  }
  v1::Up question;
  question.mutable_open()->set_ticket(CanonicalId(ticket));
  OpenSocket(request, terms, std::move(question));
}

}  // namespace

std::vector<Route> BusRoutes() {
  return {
      {http::verb::post, "/api/rt/ticket", ServeTicket},
      {.method = http::verb::get,
       .path = std::string(kWebSocketPath),
       .handler = ServeWebSocket,
       .rate_limited = false,  // MAX_CONNECTIONS_PER_USER limits upgrades instead.
       .unauthorized_error = "ws_auth_failed"},
  };
}

}  // namespace belfry
