#include "gateway/http/routes.h"

#include <algorithm>
#include <array>
#include <boost/beast/http/rfc7230.hpp>
#include <boost/json/serialize.hpp>

#include "common/bearer.h"
#include "common/process.h"

namespace belfry {
namespace {

namespace json = boost::json;

constexpr size_t kMaxBodyBytes = 16 << 10;  // No route reads a body.

HttpResponse Ok(const json::object& body) {
  return JsonResponse(http::status::ok, json::serialize(body));
}

HttpResponse Preflight(const HttpRequest& request, http::verb method) {
  HttpResponse response(http::status::no_content, request.version());
  response.set(http::field::access_control_allow_methods, http::to_string(method));
  // Pages' tracing libraries add headers of their own, and none of them can do harm here.
  const std::string_view asked = request[http::field::access_control_request_headers];
  response.set(http::field::access_control_allow_headers, asked.empty() ? "authorization" : asked);
  response.set(http::field::access_control_max_age, "7200");
  return response;
}

// `unauthorized` is the route's word for bad credentials.
HttpResponse Refused(v1::Refusal refusal, std::string_view unauthorized) {
  switch (refusal) {
    case v1::REFUSAL_BAD_CREDENTIALS:
      return ErrorResponse(http::status::unauthorized, unauthorized,
                           "the ticket is unknown, used or expired");
    case v1::REFUSAL_REMOVED:
      return ErrorResponse(http::status::unauthorized, unauthorized,
                           "a backend has disconnected this user; the token needs a later iat");
    case v1::REFUSAL_TOO_MANY_CONNECTIONS:
      return ErrorResponse(http::status::too_many_requests, "too_many_connections",
                           "this user has MAX_CONNECTIONS_PER_USER sockets on this gateway");
    case v1::REFUSAL_TOO_MANY_TICKETS:
      return ErrorResponse(http::status::too_many_requests, "too_many_tickets",
                           "this user holds 256 unused tickets");
    default:
      return ErrorResponse(http::status::service_unavailable, "unavailable",
                           "the broker cannot answer now; try again");
  }
}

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

}  // namespace

struct Routes::Request {
  Worker& worker;
  std::shared_ptr<Exchange> exchange;
  bool cors = false;  // It has an Origin, and that is allowed.

  const HttpRequest& http() const { return exchange->request(); }

  void Respond(HttpResponse response) const {
    response.set(http::field::vary, "Origin");
    if (cors) {
      response.set(http::field::access_control_allow_origin, http()[http::field::origin]);
      response.set(http::field::access_control_expose_headers, "Retry-After");
    }
    exchange->Respond(std::move(response));
  }
};

void Routes::Serve(Worker& worker, TcpSocket socket) const {
  ServeHttp(std::move(socket), kMaxBodyBytes,
            [this, &worker](const auto& exchange) { Dispatch(worker, exchange); });
}

void Routes::Dispatch(Worker& worker, const std::shared_ptr<Exchange>& exchange) const {
  struct Route {
    std::string_view path;
    http::verb method;
    void (Routes::*serve)(const Request&) const;
  };
  static constexpr auto kRoutes = std::to_array<Route>({
      {"/api/config", http::verb::get, &Routes::Config},
      {"/api/rt/ticket", http::verb::post, &Routes::Ticket},
      {"/api/rt/ws", http::verb::get, &Routes::Socket},
  });

  const HttpRequest& http = exchange->request();
  const bool has_origin = http.count(http::field::origin) > 0;
  const Request request{
      worker, exchange,
      has_origin && options_.origins.Allows(http[http::field::origin], http[http::field::host])};

  const std::string path = exchange->url().path();
  const auto* route = std::ranges::find(kRoutes, path, &Route::path);
  if (route == kRoutes.end() || (!options_.bus_enabled && path.starts_with("/api/rt/"))) {
    return request.Respond(ErrorResponse(http::status::not_found, "not_found", "no such route"));
  }
  if (has_origin && !request.cors) {
    return request.Respond(
        ErrorResponse(http::status::forbidden, "origin_forbidden",
                      "the page's origin is neither PUBLIC_URL nor in ALLOWED_ORIGINS"));
  }
  if (http.method() == http::verb::options) return request.Respond(Preflight(http, route->method));
  const http::verb method = http.method() == http::verb::head ? http::verb::get : http.method();
  if (method != route->method) return request.Respond(MethodNotAllowed(route->method));
  (this->*route->serve)(request);
}

void Routes::Config(const Request& request) const {
  constexpr uint32_t kDefaultRetentionDays = 30;
  const std::optional<v1::BrokerHello>& broker = request.worker.broker();
  request.Respond(Ok({
      {"version", Version()},
      {"features", {{"message_bus", options_.bus_enabled}, {"notifications", false}}},
      {"messagebus_keepalive_seconds",
       request.worker.options().keepalive / std::chrono::seconds(1)},
      {"notifications_retention_days",
       broker ? broker->notifications_retention_days() : kDefaultRetentionDays},
  }));
}

void Routes::Ticket(const Request& request) const {
  constexpr std::string_view kUnauthorized = "unauthorized";
  absl::StatusOr<v1::Principal> who = Authenticate(request);
  if (!who.ok()) {
    return request.Respond(
        ErrorResponse(http::status::unauthorized, kUnauthorized, Std(who.status().message())));
  }
  v1::Up question;
  *question.mutable_mint_ticket() = *std::move(who);
  request.worker.Ask(std::move(question), [request, kUnauthorized](const v1::Down& answer) {
    if (!answer.has_ticket()) return request.Respond(Refused(answer.refused(), kUnauthorized));
    request.Respond(Ok({
        {"ticket", answer.ticket().ticket()},
        {"expires_in_seconds", answer.ticket().expires_in_seconds()},
        {"subprotocol", answer.ticket().subprotocol()},
    }));
  });
}

void Routes::Socket(const Request& request) const {
  constexpr std::string_view kUnauthorized = "ws_auth_failed";
  Worker::Terms terms;
  terms.subprotocol = FindToken(request.http(), http::field::sec_websocket_protocol,
                                [](auto token) { return token.starts_with(kTicketPrefix); });
  for (const auto& param : request.exchange->url().params()) {
    if (param.key == "gaps") terms.gaps = param.value == "1" || param.value == "true";
  }

  v1::Up question;
  if (!terms.subprotocol.empty()) {
    // Only a UUID may go on the link, where bytes that are not UTF-8 would break it for everyone.
    const std::string ticket = terms.subprotocol.substr(kTicketPrefix.size());
    if (!IsUuid(ticket))
      return request.Respond(Refused(v1::REFUSAL_BAD_CREDENTIALS, kUnauthorized));
    question.mutable_open()->set_ticket(CanonicalId(ticket));
  } else if (absl::StatusOr<v1::Principal> who = Authenticate(request); who.ok()) {
    *question.mutable_open()->mutable_verified() = *std::move(who);
  } else {
    return request.Respond(
        ErrorResponse(http::status::unauthorized, kUnauthorized, Std(who.status().message())));
  }
  if (auto fault = HandshakeFault(request.http())) return request.Respond(*std::move(fault));

  request.worker.Ask(std::move(question), [request, terms, kUnauthorized](const v1::Down& answer) {
    if (!answer.has_opened()) return request.Respond(Refused(answer.refused(), kUnauthorized));
    Upgrade upgrade = request.exchange->TakeOver();
    // Beast looks at the first line of each only.
    upgrade.request.set(http::field::connection, "upgrade");
    upgrade.request.set(http::field::upgrade, "websocket");
    request.worker.Adopt(answer, std::move(upgrade), terms);
  });
}

absl::StatusOr<v1::Principal> Routes::Authenticate(const Request& request) const {
  const std::string_view token = BearerCredential(request.http()[http::field::authorization]);
  if (token.empty()) return absl::UnauthenticatedError("no Authorization: Bearer token was sent");
  return tokens_.Verify(token, Now::Read().wall);
}

}  // namespace belfry
