#include "gateway/config.h"

#include <fmt/format.h>
#include <sched.h>
#include <algorithm>
#include <array>
#include <boost/url/parse.hpp>
#include <fstream>

#include "common/http_client.h"
#include "common/json.h"

namespace belfry {
namespace {

// The smaller of the CPU mask and a container's CPU limit.
uint64_t UsableCpus() {
  cpu_set_t mask;
  uint64_t cpus = sched_getaffinity(0, sizeof(mask), &mask) == 0 ? CPU_COUNT(&mask) : 1;
  uint64_t quota = 0;
  uint64_t period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && quota > 0 && period > 0) {
    cpus = std::min(cpus, (quota + period - 1) / period);
  }
  return cpus;
}

OriginPolicy ReadOrigins(Settings& settings) {
  OriginPolicy policy;
  if (const std::string url = settings.Text("PUBLIC_URL"); !url.empty()) {
    policy.own = OriginOf(url).value_or("");
    if (!policy.own.starts_with("http://") && !policy.own.starts_with("https://")) {
      settings.Reject("PUBLIC_URL", Quoted(url) + " is not an http:// or https:// URL");
    }
  }
  for (const std::string& text : settings.List("ALLOWED_ORIGINS")) {
    const std::optional<std::string> origin = text == "*" ? text : OriginOf(text);
    if (origin && (text == "*" || (text.find('*') == std::string::npos &&
                                   boost::urls::url_view(text).segments().empty()))) {
      policy.allowed.push_back(*origin);
    } else {
      settings.Reject("ALLOWED_ORIGINS",
                      Quoted(text) + " is neither * nor an origin such as https://app.example.com");
    }
  }
  return policy;
}

Authenticator::Options ReadSignIn(Settings& settings) {
  Authenticator::Options options{
      .secret = settings.Text("JWT_SECRET"),
      .jwks_url = settings.Text("JWKS_URL"),
      .rules = {settings.Text("JWT_ISSUER"), settings.List("JWT_AUDIENCE"),
                settings.Text("JWT_ROLE_CLAIM"), settings.List("ADMIN_ROLES")},
      .public_url = settings.Text("PUBLIC_URL"),
      .auth_cookie = settings.Text("AUTH_COOKIE"),
      .csrf_cookie = settings.Text("CSRF_COOKIE"),
  };
  const size_t bytes = options.secret.size();
  if (bytes > 0 &&
      (bytes < VerifyingKey::kMinSecretBytes || bytes > VerifyingKey::kMaxSecretBytes)) {
    settings.Reject("JWT_SECRET",
                    fmt::format("must have {} to {} bytes", VerifyingKey::kMinSecretBytes,
                                VerifyingKey::kMaxSecretBytes));
  }
  if (!options.jwks_url.empty() && !IsHttpUrl(options.jwks_url)) {
    settings.Reject("JWKS_URL", "must be an http:// or https:// URL");
  }
  // A provider signs tokens for other applications with the same keys.
  settings.Require("JWT_ISSUER", "JWKS_URL");
  settings.Require("JWT_AUDIENCE", "JWKS_URL");
  if (!settings.Text("JWT_AUDIENCE").empty() && options.rules.audiences.empty()) {
    settings.Reject("JWT_AUDIENCE", "names no audience");
  }
  settings.Require("CSRF_COOKIE", "AUTH_COOKIE");
  settings.Require("AUTH_COOKIE", "CSRF_COOKIE");
  for (const std::string_view name : {"AUTH_COOKIE", "CSRF_COOKIE"}) {
    if (settings.Text(name).find_first_of("=;, ") != std::string::npos) {
      settings.Reject(name, "must be a cookie's name, and nothing else");
    }
  }
  if (!options.auth_cookie.empty() &&
      std::ranges::count(settings.List("ALLOWED_ORIGINS"), "*") > 0) {
    settings.Reject("ALLOWED_ORIGINS", "* would let any site use BELFRY_AUTH_COOKIE; list origins");
  }
  return options;
}

}  // namespace

std::span<const Setting> GatewayConfig::Table() {
  static constexpr auto kTable = std::to_array<Setting>({
      {"LISTEN", "127.0.0.1:8080", "HTTP and WebSocket, for browsers."},
      {"ADMIN_LISTEN", "127.0.0.1:8081", "/healthz and /readyz."},
      {"PUBLIC_URL", "", "The gateway's address as browsers see it. If unset, Host stands in."},
      {"BROKER", "127.0.0.1:7400", "The broker, as a gRPC target."},
      {"GATEWAY_KEY", "", "Required. Of a list, the first is sent.", kSecret},
      {"JWT_SECRET", "", "For HS256, 32 bytes or more.", kSecret},
      {"JWKS_URL", "", "An identity provider's keys, for RS256 and ES256."},
      {"JWT_ISSUER", "", "What a token's iss must be. Required with JWKS_URL."},
      {"JWT_AUDIENCE", "", "A token's aud must name one of these. Required with JWKS_URL."},
      {"JWT_ROLE_CLAIM", "role", "A key, or a JSON Pointer if it starts with /."},
      {"ADMIN_ROLES", "admin", "The roles that operate the whole installation, comma-separated."},
      {"AUTH_COOKIE", "", "A cookie that may carry the token to the HTTP routes."},
      {"CSRF_COOKIE", "", "The cookie that X-CSRF-Token must repeat. Required with AUTH_COOKIE."},
      {"ALLOWED_ORIGINS", "", "Origins allowed besides the gateway's own, comma-separated, or *."},
      {"MESSAGEBUS_ENABLE", "true", "If false, /api/rt/* is 404."},
      {"MESSAGEBUS_KEEPALIVE_SECONDS", "30", "Between Pings. Two silent intervals drop a peer."},
      {"MAILBOX_BYTES", "1048576", "The unsent bytes that a socket may hold."},
      {"WRITE_TIMEOUT_SECONDS", "10", "How long a socket may accept no bytes."},
      {"MAX_CONNECTIONS_PER_USER", "256", "On this gateway."},
      {"MAX_REQUESTS_PER_SECOND", "200", "On one socket. The burst is twice that."},
      {"MAX_PUBLISH_BYTES_PER_SECOND", "262144", "Of bodies, on one socket."},
      {"THREADS", "", "Workers. If unset, as many as the CPUs that the gateway may use."},
  });
  return kTable;
}

absl::StatusOr<GatewayConfig> GatewayConfig::From(Settings& settings, uint64_t boot_id) {
  const auto seconds = [&](std::string_view name) {
    return std::chrono::seconds(settings.Integer(name, 1, 86'400));
  };
  GatewayConfig config;
  config.listen = settings.HostAndPort("LISTEN");
  config.admin_listen = settings.HostAndPort("ADMIN_LISTEN");

  config.link.target = settings.Text("BROKER");
  if (config.link.target.starts_with("http://") || config.link.target.starts_with("https://") ||
      config.link.target.starts_with("grpc://")) {
    settings.Reject("BROKER", "must be a gRPC target such as broker:7400, not a URL");
  }
  const std::vector<std::string> keys = settings.Keys("GATEWAY_KEY");
  if (!keys.empty()) config.link.key = keys.front();
  config.link.boot_id = boot_id;
  config.link.max_connections_per_user =
      settings.Integer("MAX_CONNECTIONS_PER_USER", 1, 100'000'000);

  config.routes = {ReadOrigins(settings), ReadSignIn(settings),
                   settings.Boolean("MESSAGEBUS_ENABLE")};

  config.worker.session.boot_id = boot_id;
  config.worker.session.mailbox_bytes = settings.Integer("MAILBOX_BYTES", 1024, 1 << 30);
  config.worker.session.requests_per_second =
      static_cast<double>(settings.Integer("MAX_REQUESTS_PER_SECOND", 1, 1'000'000'000));
  config.worker.session.publish_bytes_per_second =
      static_cast<double>(settings.Integer("MAX_PUBLISH_BYTES_PER_SECOND", 1, int64_t{1} << 40));
  config.worker.keepalive = seconds("MESSAGEBUS_KEEPALIVE_SECONDS");
  config.worker.write_timeout = seconds("WRITE_TIMEOUT_SECONDS");
  config.worker.count =
      settings.Text("THREADS").empty() ? UsableCpus() : settings.Integer("THREADS", 1, 1024);
  if (!settings.status().ok()) return settings.status();
  return config;
}

}  // namespace belfry
