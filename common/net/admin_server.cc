#include "common/net/admin_server.h"

#include "common/net/http_server.h"
#include "common/runtime/log_writer.h"

namespace belfry {
namespace {

HttpResponse ProbeResponse(const absl::Status& status, std::string_view error) {
  return status.ok()
             ? JsonResponse(http::status::ok, R"({"status":"ok"})")
             : ErrorResponse(http::status::service_unavailable, error, Std(status.message()));
}

}  // namespace

AdminServer::AdminServer(std::function<absl::Status()> readiness, Metrics& metrics)
    : readiness_(std::move(readiness)),
      metrics_(metrics),
      dropped_log_lines_(metrics.AddCounter("belfry_log_dropped_lines_total",
                                            "Log lines that stderr did not take.")) {
  metrics.AddReading("belfry_healthy", "1 while /healthz says so.",
                     [this] { return watchdog_.Health().ok() ? 1 : 0; });
  metrics.AddReading("belfry_ready", "1 while /readyz says so.",
                     [this] { return Readiness().ok() ? 1 : 0; });
}

void AdminServer::Watch(std::string name, Watchdog::Post post) {
  watchdog_.Watch(std::move(name), std::move(post));
}

void AdminServer::Watch(std::string name, const Executor& executor) {
  watchdog_.Watch(std::move(name), [executor](std::function<void()> probe) {
    // A thread that was stopped on purpose, as the listener's is in a drain, is not stuck.
    if (executor.context().stopped()) return probe();
    asio::post(executor, std::move(probe));
  });
}

absl::Status AdminServer::Start(const Address& address) {
  asio::post(listener_.executor(), [this] { Tick(); });
  const auto serve = [this](TcpSocket socket) {
    ServeHttp(std::move(socket), {}, [this](const auto& exchange) { Serve(*exchange); });
  };
  return listener_.Open("ADMIN_LISTEN", address, {{listener_.executor(), serve}});
}

void AdminServer::Tick() {
  watchdog_.Tick();
  tick_.expires_after(Watchdog::kTick);
  tick_.async_wait([this](ErrorCode cancelled) {
    if (!cancelled) Tick();
  });
}

void AdminServer::Serve(Exchange& exchange) {
  const std::string path = exchange.url().path();
  if (path == "/healthz") return exchange.Respond(ProbeResponse(watchdog_.Health(), "stuck"));
  if (path == "/readyz") return exchange.Respond(ProbeResponse(Readiness(), "not_ready"));
  if (path != "/metrics") {
    return exchange.Respond(
        ErrorResponse(http::status::not_found, "not_found", "try /healthz, /readyz or /metrics"));
  }
  dropped_log_lines_.Increment(static_cast<double>(LogWriter::Get().dropped_lines()) -
                               dropped_log_lines_.Value());
  HttpResponse response(http::status::ok, 11, metrics_.Scrape());
  response.set(http::field::content_type, "text/plain; version=0.0.4; charset=utf-8");
  exchange.Respond(std::move(response));
}

absl::Status AdminServer::Readiness() const {
  const absl::Status health = watchdog_.Health();
  return health.ok() ? readiness_() : health;
}

}  // namespace belfry
