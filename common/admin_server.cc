#include "common/admin_server.h"

#include "common/http_server.h"

namespace belfry {
namespace {

HttpResponse Answer(const std::string& path, const std::function<absl::Status()>& readiness,
                    Metrics& metrics) {
  if (path == "/metrics") {
    HttpResponse response(http::status::ok, 11, metrics.Scrape());
    response.set(http::field::content_type, "text/plain; version=0.0.4; charset=utf-8");
    return response;
  }
  if (path != "/healthz" && path != "/readyz") {
    return ErrorResponse(http::status::not_found, "not_found", "try /healthz, /readyz or /metrics");
  }
  const absl::Status status = path == "/readyz" ? readiness() : absl::OkStatus();
  return status.ok()
             ? JsonResponse(http::status::ok, R"({"status":"ok"})")
             : ErrorResponse(http::status::service_unavailable, "not_ready", Std(status.message()));
}

}  // namespace

AdminServer::AdminServer(std::function<absl::Status()> readiness, Metrics& metrics)
    : readiness_(std::move(readiness)), metrics_(metrics) {
  metrics.AddReading("belfry_ready", "1 while /readyz says so.",
                     [this] { return readiness_().ok() ? 1 : 0; });
}

absl::Status AdminServer::Start(const Address& address) {
  const auto serve = [this](TcpSocket socket) {
    ServeHttp(std::move(socket), {}, [this](const auto& exchange) {
      exchange->Respond(Answer(exchange->url().path(), readiness_, metrics_));
    });
  };
  return listener_.Open("ADMIN_LISTEN", address, {{listener_.executor(), serve}});
}

}  // namespace belfry
