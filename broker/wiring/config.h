#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "broker/cluster/transport/nats_options.h"
#include "broker/wiring/bus.h"
#include "common/base/clock.h"
#include "common/net/certificate.h"
#include "common/runtime/settings.h"

namespace belfry {

struct BrokerConfig {
  static std::span<const Setting> Table();
  static absl::StatusOr<BrokerConfig> From(Settings& settings);

  Address listen;
  Address admin_listen;
  std::optional<Address> http_listen;
  std::shared_ptr<Certificate> certificate;  // Null without TLS.
  Duration drain_time{};
  std::vector<std::string> api_keys;
  std::vector<std::string> gateway_keys;
  std::string database_url;  // These three are empty if they are not set.
  std::string authorizer_url;
  std::string authorizer_key;
  size_t database_connections = 0;
  std::chrono::seconds lease_duration{};
  NatsOptions nats;
  BusOptions bus;
  uint32_t retention_days = 0;
};

}  // namespace belfry
