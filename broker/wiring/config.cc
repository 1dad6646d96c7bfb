#include "broker/wiring/config.h"

#include <algorithm>
#include <array>

#include "broker/db/connection.h"
#include "broker/hooks/hook_transport.h"
#include "broker/wiring/keys_file.h"
#include "broker/wiring/namespaces_file.h"
#include "common/runtime/log.h"

namespace belfry {
namespace {

// Puts a parsed file into `place`.
template <typename Parsed>
absl::Status Keep(absl::StatusOr<Parsed> parsed, Parsed& place) {
  if (!parsed.ok()) return parsed.status();
  place = *std::move(parsed);
  return absl::OkStatus();
}

std::vector<ApiKey> ReadKeyList(Settings& settings, std::string_view name) {
  std::vector<ApiKey> keys;
  for (const std::string& key : settings.Keys(name)) keys.push_back(ApiKey::FromSetting(name, key));
  return keys;
}

void ReadKeys(Settings& settings, BrokerConfig& config) {
  if (settings.Text("KEYS_FILE").empty() || !settings.Text("API_KEYS").empty()) {
    config.api_keys = ReadKeyList(settings, "API_KEYS");
  }
  config.gateway_keys = ReadKeyList(settings, "GATEWAY_KEY");
  if (std::ranges::find_first_of(config.api_keys, config.gateway_keys, {}, &ApiKey::digest,
                                 &ApiKey::digest) != config.api_keys.end()) {
    settings.Reject("GATEWAY_KEY", "must differ from every key in BELFRY_API_KEYS");
  }
  config.keys_file = SettingFile::Read(settings, "KEYS_FILE", [&](std::string_view text) {
    return Keep(config.ParseKeys(text), config.named_keys);
  });
}

void ReadNamespaces(Settings& settings, BrokerConfig& config) {
  config.max_topic_bytes = settings.Integer("MAX_TOPIC_BYTES", 1, kTopicBytesCeiling);
  config.bus.rules.topics = TopicRules(config.max_topic_bytes);
  config.namespaces_file =
      SettingFile::Read(settings, "NAMESPACES_FILE", [&](std::string_view text) {
        return Keep(config.ParseNamespaces(text), config.bus.rules.topics);
      });
}

std::string ReadUrl(Settings& settings, std::string_view name,
                    absl::Status (*check)(const std::string&)) {
  std::string url = settings.Text(name);
  const absl::Status status = url.empty() ? absl::OkStatus() : check(url);
  if (!status.ok()) settings.Reject(name, Std(status.message()));
  return url;
}

HookSettings ReadHook(Settings& settings, std::string_view url_name, std::string_view key_name) {
  HookSettings hook{ReadUrl(settings, url_name, CheckHookUrl)};
  settings.Require(url_name, key_name);
  if (hook.url.empty()) return hook;
  const std::vector<std::string> keys = settings.Keys(key_name);
  if (!keys.empty()) hook.key = keys.front();
  return hook;
}

}  // namespace

std::span<const Setting> BrokerConfig::Table() {
  static constexpr auto kTable = std::to_array<Setting>({
      {"LISTEN", "127.0.0.1:7400", "gRPC, for backends and gateways. Keep it private."},
      {"ADMIN_LISTEN", "127.0.0.1:7401", "/healthz, /readyz and /metrics. Keep it private."},
      {"HTTP_LISTEN", "", "The unary calls as JSON over HTTP. Keep it private."},
      {"TLS_CERT_FILE", "",
       "A certificate chain in PEM, which turns TLS on for LISTEN and HTTP_LISTEN."},
      {"TLS_KEY_FILE", "", "Its private key."},
      {"TLS_CLIENT_CA_FILE", "", "If set, callers need a certificate that this has signed."},
      {"API_KEYS", "",
       "Backends' keys that may do everything: a list, so that they can rotate. Required without "
       "KEYS_FILE.",
       kSecret},
      {"KEYS_FILE", "",
       "A JSON file of named keys with limited rights. A change needs no restart."},
      {"GATEWAY_KEY", "",
       "Required. Opens the gateways' service and nothing else. A list, with no backend's key.",
       kSecret},
      {"DATABASE_URL", "",
       "PostgreSQL, as postgres://user:password@host:5432/name. Without it the bus runs, calls "
       "that need storage say so, and the built-in grants deny.",
       kSecret},
      {"DATABASE_MAX_CONNECTIONS", "12", "For everything together. At least 5."},
      {"LEASE_SECONDS", "5",
       "A longer lease rides out a longer outage of the database, and slows a takeover after a "
       "crash. From 2 to 3600."},
      {"NAMESPACES_FILE", "", "A JSON file that adds kinds of topic. A change needs no restart."},
      {"AUTHORIZER_URL", "", "Your own authorizer: grpc://, grpcs://, http:// or https://."},
      {"AUTHORIZER_KEY", "", "The Bearer key that is sent there. Both or neither.", kSecret},
      {"MODERATOR_URL", "",
       "Reviews what clients publish in namespaces with `moderate`. As AUTHORIZER_URL."},
      {"MODERATOR_KEY", "", "The Bearer key that is sent there. Both or neither.", kSecret},
      {"NATS_URL", "",
       "Joins this broker to the others on its database. A list, as nats://user:password@host:4222 "
       "or tls://.",
       kSecret},
      {"NATS_CREDS_FILE", "", "A NATS user's JWT and seed, in place of a password."},
      {"NATS_CA_FILE", "", "Who signed NATS's certificate. It turns TLS on, as the next two do."},
      {"NATS_CERT_FILE", "", "A client certificate for NATS."},
      {"NATS_KEY_FILE", "", "Its private key."},
      {"MAX_TOPICS_PER_CONNECTION", "128", "The two automatic topics are not counted."},
      {"MAX_SUBSCRIPTIONS", "10000000", "On this broker. Automatic topics are not counted."},
      {"MAX_TOPIC_BYTES", "255", "In UTF-8. 255 is also the ceiling. Automatic topics are exempt."},
      {"MAX_EVENT_BYTES", "65536", "The size of a body. The ceiling is 3 MiB."},
      {"NOTIFICATIONS_RETENTION_DAYS", "30", "For rows that have been read. Raised to 1 if lower."},
      {"DRAIN_SECONDS", "10", "After SIGTERM, how long it waits for the calls that it has begun."},
      kLogFormat,
      kLogLevel,
  });
  return kTable;
}

absl::StatusOr<TopicRules> BrokerConfig::ParseNamespaces(std::string_view text) const {
  return WithNamespaces(TopicRules(max_topic_bytes), text, {.moderator = !moderator.url.empty()});
}

absl::StatusOr<std::vector<ApiKey>> BrokerConfig::ParseKeys(std::string_view text) const {
  return ReadNamedKeys(text, /*taken=*/WithApiKeys(gateway_keys));
}

std::vector<ApiKey> BrokerConfig::WithApiKeys(std::vector<ApiKey> keys) const {
  keys.insert(keys.end(), api_keys.begin(), api_keys.end());
  return keys;
}

absl::StatusOr<BrokerConfig> BrokerConfig::From(Settings& settings) {
  BrokerConfig config;
  config.listen = settings.HostAndPort("LISTEN");
  config.admin_listen = settings.HostAndPort("ADMIN_LISTEN");
  if (!settings.Text("HTTP_LISTEN").empty())
    config.http_listen = settings.HostAndPort("HTTP_LISTEN");
  settings.Require("TLS_CERT_FILE", "TLS_CLIENT_CA_FILE");
  config.certificate =
      Certificate::From(settings, {"TLS_CERT_FILE", "TLS_KEY_FILE", "TLS_CLIENT_CA_FILE"});
  config.drain_time = std::chrono::seconds(settings.Integer("DRAIN_SECONDS", 0, 86'400));
  ReadKeys(settings, config);
  config.database_url = ReadUrl(settings, "DATABASE_URL", CheckDatabaseUrl);
  config.authorizer = ReadHook(settings, "AUTHORIZER_URL", "AUTHORIZER_KEY");
  config.moderator = ReadHook(settings, "MODERATOR_URL", "MODERATOR_KEY");
  config.database_connections = settings.Integer("DATABASE_MAX_CONNECTIONS", 5, 1000);
  config.lease_duration = std::chrono::seconds(settings.Integer("LEASE_SECONDS", 2, 3600));
  config.nats = NatsOptions::From(settings);
  settings.Require("DATABASE_URL", "NATS_URL");
  ReadNamespaces(settings, config);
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
