#include "gateway/http/routes.h"

#include <algorithm>
#include <array>
#include <boost/json/serialize.hpp>

#include "absl/time/clock.h"
#include "common/protocol/link_terms.h"
#include "common/runtime/process.h"
#include "gateway/http/bus_routes.h"
#include "gateway/http/inbox_routes.h"
#include "gateway/web/assets.h"

namespace belfry {
namespace {

constexpr size_t kMaxBodyBytes = 16 << 10;  // No route reads a body.
constexpr std::string_view kSocketPath = "/api/rt/ws";

struct Route {
  std::string_view path;
  http::verb method;
  void (*serve)(const Request&);  // Null for /api/config.
  std::string_view unauthorized = "unauthorized";
};

constexpr auto kRoutes = std::to_array<Route>({
    {"/api/config", http::verb::get, nullptr},
    {"/api/rt/ticket", http::verb::post, ServeTicket},
    {kSocketPath, http::verb::get, ServeSocket, "ws_auth_failed"},
    {"/api/notifications", http::verb::get, ServeList},
    {"/api/notifications/unread", http::verb::get, ServeUnreadCount},
    {"/api/notifications/read-all", http::verb::post, ServeMarkAllRead},
    {"/api/notifications/{id}/read", http::verb::post, ServeMarkRead},
    {"/api/notifications/{id}", http::verb::delete_, ServeDelete},
});

// Sets `id` if the route has one.
bool Matches(const Route& route, std::string_view path, std::string& id) {
  constexpr std::string_view kId = "{id}";
  const size_t start = route.path.find(kId);
  if (start == std::string_view::npos) return path == route.path;
  if (path.size() <= start || !path.starts_with(route.path.substr(0, start))) return false;
  id = path.substr(start, path.find('/', start) - start);
  return path.substr(start + id.size()) == route.path.substr(start + kId.size());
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

// These hold no secret, so any page may have them. A browser asks each time whether its copy is
// still good, so a page never runs a client that is older than its gateway.
HttpResponse AssetResponse(const HttpRequest& request, const Asset& asset) {
  if (request.method() != http::verb::get && request.method() != http::verb::head) {
    return MethodNotAllowed(http::verb::get);
  }
  HttpResponse response(http::status::not_modified, request.version());
  if (request[http::field::if_none_match].find(asset.etag) == std::string_view::npos) {
    response = JsonResponse(http::status::ok, std::string(asset.body));
    response.set(http::field::content_type, asset.content_type);
  }
  response.set(http::field::etag, asset.etag);
  response.set(http::field::cache_control, "no-cache");
  response.set(http::field::access_control_allow_origin, "*");
  return response;
}

}  // namespace

Routes::Routes(Options options, Metrics& metrics)
    : options_(std::move(options)),
      commons_(options_.sign_in, options_.requests_per_second, metrics),
      overload_(options_.max_memory_bytes, metrics) {
  if (options_.certificate) options_.certificate->Expose(metrics, "server");
}

void Routes::Serve(Worker& worker, TcpSocket socket) {
  const Overload::Files files = overload_.FilesAfter(socket);
  // An idle connection must not keep a socket out for long.
  if (files != Overload::Files::kPlenty) worker.lobby()->CloseOldest();
  if (files == Overload::Files::kReserved) return;
  const bool short_of_files = files == Overload::Files::kShort;
  HttpOptions options{kMaxBodyBytes, options_.certificate.get(), worker.lobby()};
  if (short_of_files) options.transfer_time = std::chrono::seconds(2);
  ServeHttp(std::move(socket), options,
            std::bind_front(&Routes::Dispatch, this, std::ref(worker), short_of_files));
}

void Routes::Dispatch(Worker& worker, bool short_of_files,
                      const std::shared_ptr<Exchange>& exchange) {
  exchange->KeepUntilSent(requests_.Hold());
  const HttpRequest& http = exchange->request();
  const bool has_origin = http.count(http::field::origin) > 0;
  Request request{worker, commons_, exchange};
  request.cors =
      has_origin && options_.origins.Allows(http[http::field::origin], http[http::field::host]);
  request.credentials = !options_.sign_in.auth_cookie.empty();

  const std::string path = exchange->url().path();
  // Those who have a socket still need tickets, to refresh it, and their inbox.
  request.last = short_of_files;
  if (path == kSocketPath && overload_.RefusesSocket(short_of_files)) {
    request.last = true;
    return request.Respond(ErrorResponse(http::status::service_unavailable, "unavailable",
                                         "this gateway is full; try again"));
  }
  if (const Asset* asset = FindAsset(path)) {
    request.cors = false;
    return request.Respond(AssetResponse(http, *asset));
  }
  const auto* route = std::ranges::find_if(
      kRoutes, [&](const Route& candidate) { return Matches(candidate, path, request.id); });
  if (route == kRoutes.end() || (!options_.bus_enabled && path.starts_with("/api/rt/"))) {
    return request.Respond(ErrorResponse(http::status::not_found, "not_found", "no such route"));
  }
  if (has_origin && !request.cors) {
    commons_.audit.Write({.reason = "origin_forbidden"});
    return request.Respond(
        ErrorResponse(http::status::forbidden, "origin_forbidden",
                      "the page's origin is neither PUBLIC_URL nor in ALLOWED_ORIGINS"));
  }
  if (http.method() == http::verb::options) return request.Respond(Preflight(http, route->method));
  const http::verb method = http.method() == http::verb::head ? http::verb::get : http.method();
  if (method != route->method) return request.Respond(MethodNotAllowed(route->method));
  request.unauthorized = route->unauthorized;
  request.rate_limited = path != kSocketPath;  // MAX_CONNECTIONS_PER_USER bounds those.
  route->serve == nullptr ? ServeConfig(request) : route->serve(request);
}

void Routes::ServeConfig(const Request& request) const {
  constexpr uint32_t kDefaultRetentionDays = 30;
  const std::optional<v1::BrokerHello>& broker = request.worker.broker();
  const bool has_inbox = !broker || std::ranges::count(broker->features(), kInboxFeature) > 0;
  boost::json::object config{
      {"version", Version()},
      {"features", {{"message_bus", options_.bus_enabled}, {"notifications", has_inbox}}},
      {"messagebus_keepalive_seconds",
       request.worker.options().keepalive / std::chrono::seconds(1)},
      {"notifications_retention_days",
       broker ? broker->notifications_retention_days() : kDefaultRetentionDays},
  };
  if (!options_.sign_in.csrf_cookie.empty()) config["csrf_cookie"] = options_.sign_in.csrf_cookie;
  HttpResponse response = JsonResponse(http::status::ok, boost::json::serialize(config));
  // The client times its refresh by this, since a device's own clock may be far out.
  response.set(http::field::date,
               absl::FormatTime("%a, %d %b %Y %H:%M:%S GMT", absl::Now(), absl::UTCTimeZone()));
  request.Respond(std::move(response));
}

}  // namespace belfry
