#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "broker/auth/api_key.h"
#include "broker/cluster/transport/nats_options.h"
#include "broker/hooks/hook_settings.h"
#include "broker/wiring/bus.h"
#include "common/base/clock.h"
#include "common/net/certificate.h"
#include "common/runtime/settings.h"
#include "common/runtime/watched_file.h"

namespace belfry {

struct BrokerConfig {
  static std::span<const Setting> Table();
  static absl::StatusOr<BrokerConfig> From(Settings& settings);

  // These two take the text of a setting's file, as it is at the start or later.
  absl::StatusOr<TopicRules> ParseNamespaces(std::string_view text) const;
  absl::StatusOr<std::vector<ApiKey>> ParseKeys(std::string_view text) const;
  // Returns `keys`, and those of API_KEYS.
  std::vector<ApiKey> WithApiKeys(std::vector<ApiKey> keys) const;

  Address listen;
  Address admin_listen;
  std::optional<Address> http_listen;
  std::shared_ptr<Certificate> certificate;  // Null without TLS.
  Duration drain_time{};
  std::vector<ApiKey> api_keys;
  std::vector<ApiKey> gateway_keys;
  SettingFile keys_file;
  std::vector<ApiKey> named_keys;
  SettingFile namespaces_file;
  size_t max_topic_bytes = 0;
  std::string database_url;  // Empty if it is not set.
  HookSettings authorizer;
  HookSettings moderator;
  size_t database_connections = 0;
  std::chrono::seconds lease_duration{};
  NatsOptions nats;
  BusOptions bus;
  uint32_t retention_days = 0;
};

}  // namespace belfry
