#include "gateway/http/frontend.h"

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <functional>
#include <iterator>
#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "common/protocol/link_terms.h"
#include "common/runtime/process.h"
#include "gateway/http/bus_routes.h"
#include "gateway/http/inbox_routes.h"
#include "gateway/web/assets.h"

namespace belfry {
namespace {

constexpr size_t kMaxBodyBytes = 16 << 10;

HttpResponse Preflight(const HttpRequest& request, std::string_view methods) {
  HttpResponse response(http::status::no_content, request.version());
  response.set(http::field::access_control_allow_methods, methods);
  // Pages' tracing libraries add headers of their own, and none of them can do harm here.
  const std::string_view asked = request[http::field::access_control_request_headers];
  response.set(http::field::access_control_allow_headers, asked.empty() ? "authorization" : asked);
  response.set(http::field::access_control_max_age, "7200");
  return response;
}

// Assets hold no secret, so any page may have them. A browser asks each time whether its copy is
// still current, so a page never runs a client that is older than its gateway.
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

void ServeConfig(const FrontendOptions& options, const RouteRequest& request) {
  constexpr uint32_t kDefaultRetentionDays = 30;
  const std::optional<v1::BrokerHello>& broker = request.local.worker.broker();
  const bool has_inbox = !broker || std::ranges::count(broker->features(), kInboxFeature) > 0;
  boost::json::object config{
      {"version", Version()},
      {"features", {{"message_bus", options.bus_enabled}, {"notifications", has_inbox}}},
      {"messagebus_keepalive_seconds",
       request.local.worker.options().keepalive / std::chrono::seconds(1)},
      {"notifications_retention_days",
       broker ? broker->notifications_retention_days() : kDefaultRetentionDays},
  };
  if (!options.sign_in.csrf_cookie.empty()) config["csrf_cookie"] = options.sign_in.csrf_cookie;
  HttpResponse response = JsonResponse(http::status::ok, boost::json::serialize(config));
  // The client times its refresh by this, since a device's own clock may be far out.
  response.set(http::field::date,
               absl::FormatTime("%a, %d %b %Y %H:%M:%S GMT", absl::Now(), absl::UTCTimeZone()));
  request.Respond(std::move(response));
}

// `options` must outlive the routes.
std::vector<Route> AllRoutes(const FrontendOptions& options) {
  std::vector<Route> routes = InboxRoutes();
  routes.push_back(
      {http::verb::get, "/api/config", std::bind_front(ServeConfig, std::cref(options))});
  if (options.bus_enabled) std::ranges::move(BusRoutes(), std::back_inserter(routes));
  return routes;
}

}  // namespace

HttpFrontend::HttpFrontend(FrontendOptions options, Metrics& metrics)
    : options_(std::move(options)),
      router_(AllRoutes(options_)),
      shared_(options_.sign_in, options_.requests_per_second, metrics),
      overload_(options_.max_memory_bytes, metrics) {
  if (options_.certificate) options_.certificate->Expose(metrics, "server");
}

void HttpFrontend::Serve(WorkerHttpState& local, TcpSocket socket) {
  const OverloadGuard::FileSupply files = overload_.FilesAfter(socket);
  // An idle connection must not keep a socket out for long.
  if (files != OverloadGuard::FileSupply::kPlenty) local.idle_limiter->CloseOldest();
  if (files == OverloadGuard::FileSupply::kReserved) return;
  const bool short_of_files = files == OverloadGuard::FileSupply::kShort;
  HttpOptions options{kMaxBodyBytes, options_.certificate.get(), local.idle_limiter, &requests_};
  if (short_of_files) options.transfer_time = std::chrono::seconds(2);
  ServeHttp(std::move(socket), options,
            std::bind_front(&HttpFrontend::Dispatch, this, std::ref(local), short_of_files));
}

void HttpFrontend::Dispatch(WorkerHttpState& local, bool short_of_files,
                            const std::shared_ptr<Exchange>& exchange) {
  const HttpRequest& http = exchange->request();
  const bool has_origin = http.count(http::field::origin) > 0;
  RouteRequest request{shared_, local, exchange};
  request.cors =
      has_origin && options_.origins.Allows(http[http::field::origin], http[http::field::host]);
  request.cors_credentials = !options_.sign_in.auth_cookie.empty();

  const std::string path = exchange->url().path();
  // Only new sockets are refused. Clients that have one still need their inbox, and tickets to
  // refresh it.
  request.close_connection = short_of_files;
  if (path == kWebSocketPath && overload_.RefusesSocket(short_of_files)) {
    request.close_connection = true;
    return request.Respond(ErrorResponse(http::status::service_unavailable, "unavailable",
                                         "this gateway is full; try again"));
  }
  if (const Asset* asset = FindAsset(path)) {
    request.cors = false;
    return request.Respond(AssetResponse(http, *asset));
  }
  RouteMatch match = router_.Match(http.method(), path);
  if (match.methods.empty()) {
    return request.Respond(ErrorResponse(http::status::not_found, "not_found", "no such route"));
  }
  if (has_origin && !request.cors) {
    shared_.audit.Write({.reason = "origin_forbidden"});
    return request.Respond(
        ErrorResponse(http::status::forbidden, "origin_forbidden",
                      "the page's origin is neither PUBLIC_URL nor in ALLOWED_ORIGINS"));
  }
  if (http.method() == http::verb::options) return request.Respond(Preflight(http, match.methods));
  if (match.route == nullptr) return request.Respond(MethodNotAllowed(match.methods));
  request.route = match.route;
  request.params = std::move(match.params);
  request.route->handler(request);
}

}  // namespace belfry
