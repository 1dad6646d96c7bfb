#pragma once

#include <span>

#include "absl/status/statusor.h"
#include "common/runtime/settings.h"
#include "gateway/http/routes.h"
#include "gateway/link/link.h"
#include "gateway/session/worker.h"

namespace belfry {

struct GatewayConfig {
  static std::span<const Setting> Table();
  static absl::StatusOr<GatewayConfig> From(Settings& settings, uint64_t boot_id);

  Address listen;
  Address admin_listen;
  Duration drain_delay{};
  Duration drain_time{};
  Link::Options link;
  Routes::Options routes;
  WorkerOptions worker;
};

}  // namespace belfry
