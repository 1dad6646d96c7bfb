#include "common/admin_server.h"

#include "common/http_server.h"

namespace belfry {
namespace {

HttpResponse Answer(const Exchange& exchange, const std::function<absl::Status()>& readiness) {
  const std::string path = exchange.url().path();
  if (path != "/healthz" && path != "/readyz") {
    return ErrorResponse(http::status::not_found, "not_found", "try /healthz or /readyz");
  }
  const absl::Status status = path == "/readyz" ? readiness() : absl::OkStatus();
  return status.ok()
             ? JsonResponse(http::status::ok, R"({"status":"ok"})")
             : ErrorResponse(http::status::service_unavailable, "not_ready", Std(status.message()));
}

}  // namespace

absl::Status AdminServer::Start(const Address& address) {
  const auto serve = [this](TcpSocket socket) {
    ServeHttp(std::move(socket), /*max_body_bytes=*/0,
              [this](const auto& exchange) { exchange->Respond(Answer(*exchange, readiness_)); });
  };
  return listener_.Open("ADMIN_LISTEN", address, {{listener_.executor(), serve}});
}

}  // namespace belfry
