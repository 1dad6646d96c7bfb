#include "gateway/config.h"

#include <fmt/format.h>
#include <algorithm>
#include <array>
#include <boost/url/parse.hpp>

#include "common/base/json.h"
#include "common/net/http_client.h"
#include "common/runtime/log.h"
#include "common/runtime/resources.h"

namespace belfry {
namespace {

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

std::optional<KeySource> ReadProvider(Settings& settings) {
  KeySource source{settings.Text("JWKS_URL"), settings.Text("JWT_ISSUER")};
  const bool discovers =
      source.jwks_url.empty() && settings.Text("JWT_SECRET").empty() && IsHttpsUrl(source.issuer);
  if (source.jwks_url.empty() && !discovers) return std::nullopt;
  if (!discovers && !IsHttpUrl(source.jwks_url)) {
    settings.Reject("JWKS_URL", "must be an http:// or https:// URL");
  }
  // A provider signs tokens for other applications with the same keys.
  settings.Require("JWT_ISSUER", "JWKS_URL");
  settings.Require("JWT_AUDIENCE", discovers ? "JWT_ISSUER" : "JWKS_URL");
  return source;
}

AuthenticatorOptions ReadSignIn(Settings& settings) {
  AuthenticatorOptions options{
      .secret = settings.Text("JWT_SECRET"),
      .provider = ReadProvider(settings),
      .rules = {.issuer = settings.Text("JWT_ISSUER"),
                .audiences = settings.List("JWT_AUDIENCE"),
                .admin_roles = settings.List("ADMIN_ROLES"),
                .user_claim = settings.Text("JWT_USER_CLAIM"),
                .role_claim = settings.Text("JWT_ROLE_CLAIM"),
                .session_claim = settings.Text("JWT_SESSION_CLAIM"),
                .tenant_claim = settings.Text("JWT_TENANT_CLAIM")},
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
      {"ADMIN_LISTEN", "127.0.0.1:8081", "/healthz, /readyz and /metrics. Keep it private."},
      {"PUBLIC_URL", "",
       "Its address as browsers see it, path prefix included, for the origin check and DPoP. If "
       "unset, Host stands in."},
      {"TLS_CERT_FILE", "", "A certificate chain in PEM, which turns TLS on for LISTEN."},
      {"TLS_KEY_FILE", "", "Its private key."},
      {"BROKER", "127.0.0.1:7400", "The broker, as a gRPC target, or a list of joined brokers."},
      {"BROKER_TLS", "false", "TLS on the link. Any of the next three also turns it on."},
      {"BROKER_CA_FILE", "", "Who signed the broker's certificate. If unset, the system's list."},
      {"BROKER_CERT_FILE", "", "A client certificate for the link."},
      {"BROKER_KEY_FILE", "", "Its private key."},
      {"GATEWAY_KEY", "", "Required. Of a list, the first is sent.", kSecret},
      {"JWT_SECRET", "",
       "For HS256, 32 to 1,024 bytes. With neither this nor an identity provider, only tickets "
       "from "
       "MintTicket get in.",
       kSecret},
      {"JWT_ISSUER", "",
       "What every token's iss must be, exactly. If it is an https URL, and neither JWT_SECRET nor "
       "JWKS_URL is set, the provider's keys are found by OpenID discovery."},
      {"JWKS_URL", "", "An identity provider's keys, in place of discovery. It needs JWT_ISSUER."},
      {"JWT_AUDIENCE", "",
       "A list. A token's aud must name one, or without aud its client_id or azp. Required with an "
       "identity provider."},
      {"JWT_USER_CLAIM", "sub",
       "The user's id. Like the next three, it is a literal key, or a JSON Pointer if it starts "
       "with /."},
      {"JWT_SESSION_CLAIM", "sid", "The id of the sign-in, which Disconnect can end."},
      {"JWT_TENANT_CLAIM", "", "The user's tenants: a string, a list, or the keys of an object."},
      {"JWT_ROLE_CLAIM", "role", "The user's roles, in any of those three forms."},
      {"ADMIN_ROLES", "",
       "A list of the roles that operate the whole installation, and may watch every user connect. "
       "Never name a role that customers have."},
      {"AUTH_COOKIE", "", "A cookie that may carry the token to the HTTP routes."},
      {"CSRF_COOKIE", "", "The cookie that X-CSRF-Token must repeat. Both or neither."},
      {"ALLOWED_ORIGINS", "",
       "Origins allowed besides its own, for CORS and the upgrade. * allows all, and is refused "
       "with AUTH_COOKIE."},
      {"MESSAGEBUS_ENABLE", "true", "If false, everything under /api/rt/ is 404. The inbox works."},
      {"MESSAGEBUS_KEEPALIVE_SECONDS", "30", "Between Pings. Two silent intervals drop a peer."},
      {"MAILBOX_BYTES", "1048576",
       "The unsent bytes that a socket may hold. An empty mailbox takes an event of any size."},
      {"WRITE_TIMEOUT_SECONDS", "10", "How long a socket may accept no bytes."},
      {"MAX_CONNECTIONS_PER_USER", "256", "On this gateway. Guests are not limited."},
      {"MAX_REQUESTS_PER_SECOND", "200",
       "On one socket, each item of a batch counted. The burst is twice that."},
      {"MAX_PUBLISH_BYTES_PER_SECOND", "262144",
       "Of bodies, on one socket. The burst is that much, or one message."},
      {"MAX_HTTP_REQUESTS_PER_SECOND", "200",
       "For one user on this gateway, upgrades aside. The burst is five times that."},
      {"MAX_HANDSHAKES", "4096",
       "HTTP connections that may wait for their peer. At most a quarter of the file limit."},
      {"MAX_MEMORY_BYTES", "",
       "From three quarters of this, new sockets get 503. If unset, the container's limit or the "
       "machine's memory."},
      {"MAX_MAILBOX_TOTAL_BYTES", "",
       "For all mailboxes together. If unset, an eighth of MAX_MEMORY_BYTES."},
      {"THREADS", "", "Workers. If unset, as many as the CPUs that it may use."},
      {"DRAIN_DELAY_SECONDS", "5", "After SIGTERM, how long it is unready and still accepts."},
      {"DRAIN_SECONDS", "20", "After that, the time over which it closes its sockets."},
      kLogFormat,
      kLogLevel,
  });
  return kTable;
}

absl::StatusOr<GatewayConfig> GatewayConfig::From(Settings& settings, uint64_t boot_id) {
  const auto seconds = [&](std::string_view name, int64_t least = 1) {
    return std::chrono::seconds(settings.Integer(name, least, 86'400));
  };
  const auto bytes = [&](std::string_view name, uint64_t fallback) -> uint64_t {
    return settings.Text(name).empty() ? fallback
                                       : settings.Integer(name, 1 << 20, int64_t{1} << 50);
  };
  GatewayConfig config;
  config.drain_delay = seconds("DRAIN_DELAY_SECONDS", 0);
  config.drain_time = seconds("DRAIN_SECONDS", 0);
  config.listen = settings.HostAndPort("LISTEN");
  config.admin_listen = settings.HostAndPort("ADMIN_LISTEN");

  config.link.targets = settings.List("BROKER");
  const auto is_url = [](const std::string& target) {
    return target.starts_with("http://") || target.starts_with("https://") ||
           target.starts_with("grpc://");
  };
  if (config.link.targets.empty() || std::ranges::any_of(config.link.targets, is_url)) {
    settings.Reject("BROKER", "must be a gRPC target such as broker:7400, not a URL");
  }
  const std::vector<std::string> keys = settings.Keys("GATEWAY_KEY");
  if (!keys.empty()) config.link.key = keys.front();
  config.link.certificate =
      Certificate::From(settings, {"BROKER_CERT_FILE", "BROKER_KEY_FILE", "BROKER_CA_FILE"});
  config.link.tls = settings.Boolean("BROKER_TLS") || config.link.certificate;
  config.link.boot_id = boot_id;
  config.link.max_connections_per_user =
      settings.Integer("MAX_CONNECTIONS_PER_USER", 1, 100'000'000);

  config.http = {
      ReadOrigins(settings),
      ReadSignIn(settings),
      settings.Boolean("MESSAGEBUS_ENABLE"),
      static_cast<double>(settings.Integer("MAX_HTTP_REQUESTS_PER_SECOND", 1, 1'000'000'000)),
      bytes("MAX_MEMORY_BYTES", UsableMemoryBytes()),
      Certificate::From(settings, {"TLS_CERT_FILE", "TLS_KEY_FILE"})};

  config.worker.session.boot_id = boot_id;
  config.worker.session.mailbox_bytes = settings.Integer("MAILBOX_BYTES", 1024, 1 << 30);
  config.worker.session.requests_per_second =
      static_cast<double>(settings.Integer("MAX_REQUESTS_PER_SECOND", 1, 1'000'000'000));
  config.worker.session.publish_bytes_per_second =
      static_cast<double>(settings.Integer("MAX_PUBLISH_BYTES_PER_SECOND", 1, int64_t{1} << 40));
  config.worker.keepalive = seconds("MESSAGEBUS_KEEPALIVE_SECONDS");
  config.worker.write_timeout = seconds("WRITE_TIMEOUT_SECONDS");
  config.max_handshakes =
      std::min<uint64_t>(settings.Integer("MAX_HANDSHAKES", 1, 10'000'000), UsableFiles() / 4);
  config.worker.max_mailbox_total =
      bytes("MAX_MAILBOX_TOTAL_BYTES", config.http.max_memory_bytes / 8);
  config.worker.count =
      settings.Text("THREADS").empty() ? UsableCpus() : settings.Integer("THREADS", 1, 1024);
  if (!settings.status().ok()) return settings.status();
  return config;
}

}  // namespace belfry
