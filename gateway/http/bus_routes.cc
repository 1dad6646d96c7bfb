#include "gateway/http/bus_routes.h"

#include <boost/beast/http/rfc7230.hpp>
#include <boost/json/serialize.hpp>

namespace belfry {
namespace {

// The first token of a list header, over all its lines, that `wanted` accepts; empty if none.
std::string FindToken(const HttpRequest& request, http::field name, auto wanted) {
  for (auto [line, end] = request.equal_range(name); line != end; ++line) {
    for (const std::string_view token : http::token_list(line->value())) {
      if (wanted(token)) return std::string(token);
    }
  }
  return {};
}

bool HasToken(const HttpRequest& request, http::field name, std::string_view wanted) {
  const auto same = [&](std::string_view token) { return boost::beast::iequals(token, wanted); };
  return !FindToken(request, name, same).empty();
}

// Checked before the broker is asked, so that a broken handshake spends no ticket.
std::optional<HttpResponse> HandshakeFault(const HttpRequest& request) {
  if (HasToken(request, http::field::connection, "upgrade") &&
      HasToken(request, http::field::upgrade, "websocket") &&
      request[http::field::sec_websocket_version] == "13") {
    constexpr size_t kKeyBytes = 24;
    if (request.version() == 11 && request.count(http::field::host) > 0 &&
        request[http::field::sec_websocket_key].size() == kKeyBytes) {
      return std::nullopt;
    }
    return ErrorResponse(http::status::bad_request, "bad_handshake",
                         "an upgrade needs HTTP/1.1, Host and a valid Sec-WebSocket-Key");
  }
  HttpResponse response =
      ErrorResponse(http::status::upgrade_required, "upgrade_required",
                    "this route takes WebSocket version 13; a proxy must pass Upgrade on");
  response.set(http::field::upgrade, "websocket");
  response.set(http::field::sec_websocket_version, "13");
  return response;
}

// A question for the broker, which carries the caller's proof if there is one.
v1::Up QuestionFor(const v1::Caller& caller) {
  v1::Up question;
  if (caller.has_proof()) *question.mutable_proof() = caller.proof();
  return question;
}

void Open(const Request& request, const Worker::Terms& terms, v1::Up question) {
  if (auto fault = HandshakeFault(request.http())) return request.Respond(*std::move(fault));
  request.worker.Ask(std::move(question), [request, terms](const v1::Down& answer) {
    if (!answer.has_opened()) return request.Refuse(answer.refused());
    Upgrade upgrade = request.exchange->TakeOver();
    // Beast looks at the first line of each only.
    upgrade.request.set(http::field::connection, "upgrade");
    upgrade.request.set(http::field::upgrade, "websocket");
    request.worker.Adopt(answer, std::move(upgrade), terms);
  });
}

}  // namespace

void ServeTicket(const Request& request) {
  request.SignIn(Authenticator::Cookies::kAccept, [request](const v1::Caller& caller) {
    v1::Up question = QuestionFor(caller);
    *question.mutable_mint_ticket() = caller.who();
    request.worker.Ask(std::move(question), [request](const v1::Down& answer) {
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

void ServeSocket(const Request& request) {
  Worker::Terms terms;
  terms.subprotocol = FindToken(request.http(), http::field::sec_websocket_protocol,
                                [](auto token) { return token.starts_with(kTicketPrefix); });
  for (const auto& param : request.exchange->url().params()) {
    if (param.key == "gaps") terms.gaps = param.value == "1" || param.value == "true";
  }
  if (terms.subprotocol.empty()) {
    // Any page can make a browser send its cookies with an upgrade, and no CSRF header fits there.
    return request.SignIn(Authenticator::Cookies::kIgnore, [request, terms](const auto& caller) {
      v1::Up question = QuestionFor(caller);
      *question.mutable_open()->mutable_verified() = caller.who();
      Open(request, terms, std::move(question));
    });
  }
  // Only a UUID may go on the link, where bytes that are not UTF-8 would break it for everyone.
  const std::string ticket = terms.subprotocol.substr(kTicketPrefix.size());
  if (!IsUuid(ticket)) {
    request.commons.audit.Write({.reason = "bad_ticket"});
    return request.Refuse(v1::REFUSAL_BAD_CREDENTIALS);
  }
  v1::Up question;
  question.mutable_open()->set_ticket(CanonicalId(ticket));
  Open(request, terms, std::move(question));
}

}  // namespace belfry
