#include "broker/config.h"

#include <algorithm>
#include <array>

#include "broker/access/remote_authorizer.h"
#include "broker/bus/namespaces_file.h"
#include "broker/db/connection.h"
#include "common/json.h"

namespace belfry {
namespace {

TopicRules ReadTopicRules(Settings& settings) {
  TopicRules built_in(settings.Integer("MAX_TOPIC_BYTES", 1, kTopicBytesCeiling));
  const std::string path = settings.Text("NAMESPACES_FILE");
  if (path.empty()) return built_in;
  const absl::StatusOr<std::string> text = ReadTextFile(path);
  const absl::StatusOr<TopicRules> rules =
      text.ok() ? WithNamespaces(built_in, *text) : text.status();
  if (rules.ok()) return *rules;
  settings.Reject("NAMESPACES_FILE", (text.ok() ? "in " + Quoted(path) + ", " : "") +
                                         std::string(rules.status().message()));
  return built_in;
}

void ReadPermissionSources(Settings& settings, BrokerConfig& config) {
  const auto read_url = [&](std::string_view name, absl::Status (*check)(const std::string&)) {
    std::string url = settings.Text(name);
    const absl::Status status = url.empty() ? absl::OkStatus() : check(url);
    if (!status.ok()) settings.Reject(name, Std(status.message()));
    return url;
  };
  config.database_url = read_url("DATABASE_URL", CheckDatabaseUrl);
  config.authorizer_url = read_url("AUTHORIZER_URL", CheckAuthorizerUrl);
  settings.Require("AUTHORIZER_URL", "AUTHORIZER_KEY");
  if (config.authorizer_url.empty()) return;
  const std::vector<std::string> keys = settings.Keys("AUTHORIZER_KEY");
  if (!keys.empty()) config.authorizer_key = keys.front();
}

}  // namespace

std::span<const Setting> BrokerConfig::Table() {
  static constexpr auto kTable = std::to_array<Setting>({
      {"LISTEN", "127.0.0.1:7400", "gRPC, for backends and gateways. Keep it private."},
      {"ADMIN_LISTEN", "127.0.0.1:7401", "/healthz and /readyz."},
      {"HTTP_LISTEN", "", "The unary calls as JSON over HTTP. Keep it private."},
      {"API_KEYS", "", "Required. The backends' keys, comma-separated.", kSecret},
      {"GATEWAY_KEY", "", "Required. The gateways' keys, comma-separated.", kSecret},
      {"DATABASE_URL", "", "PostgreSQL, for grants and the inbox.", kSecret},
      {"NAMESPACES_FILE", "", "A JSON file that adds kinds of topic."},
      {"AUTHORIZER_URL", "", "Your own authorizer: grpc://, grpcs://, http:// or https://."},
      {"AUTHORIZER_KEY", "", "The Bearer key that is sent there. Required with it.", kSecret},
      {"MAX_TOPICS_PER_CONNECTION", "128", "The two automatic topics are not counted."},
      {"MAX_SUBSCRIPTIONS", "10000000", "On this broker. Automatic topics are not counted."},
      {"MAX_TOPIC_BYTES", "255", "In UTF-8. 255 is also the ceiling."},
      {"MAX_EVENT_BYTES", "65536", "The size of a body. The ceiling is 3 MiB."},
      {"NOTIFICATIONS_RETENTION_DAYS", "30", "For read rows. Raised to 1 if lower."},
  });
  return kTable;
}

absl::StatusOr<BrokerConfig> BrokerConfig::From(Settings& settings) {
  BrokerConfig config;
  config.listen = settings.HostAndPort("LISTEN");
  config.admin_listen = settings.HostAndPort("ADMIN_LISTEN");
  if (!settings.Text("HTTP_LISTEN").empty())
    config.http_listen = settings.HostAndPort("HTTP_LISTEN");
  config.api_keys = settings.Keys("API_KEYS");
  config.gateway_keys = settings.Keys("GATEWAY_KEY");
  if (std::ranges::find_first_of(config.api_keys, config.gateway_keys) != config.api_keys.end()) {
    settings.Reject("GATEWAY_KEY", "must differ from every key in BELFRY_API_KEYS");
  }
  ReadPermissionSources(settings, config);
  config.bus.rules.topics = ReadTopicRules(settings);
  config.bus.limits.topics_per_connection =
      settings.Integer("MAX_TOPICS_PER_CONNECTION", 1, 1'000'000);
  config.bus.limits.subscriptions = settings.Integer("MAX_SUBSCRIPTIONS", 1, 2'000'000'000);
  // With its topics, the largest event still fits in one gRPC message.
  config.bus.rules.max_event_bytes = settings.Integer("MAX_EVENT_BYTES", 2, 3 << 20);
  config.retention_days =
      std::max<int64_t>(1, settings.Integer("NOTIFICATIONS_RETENTION_DAYS", -100'000, 100'000));
  if (!settings.status().ok()) return settings.status();
  return config;
}

}  // namespace belfry
