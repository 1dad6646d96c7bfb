#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/statusor.h"
#include "common/runtime/settings.h"
#include "gateway/http/frontend.h"
#include "gateway/link/link.h"
#include "gateway/worker/worker.h"

namespace belfry {

// The gateway's settings, checked and sorted by the component that takes them.
struct GatewayConfig {
  static std::span<const Setting> Table();
  static absl::StatusOr<GatewayConfig> From(Settings& settings, uint64_t boot_id);

  Address listen;
  Address admin_listen;
  Duration drain_delay{};
  Duration drain_time{};
  LinkOptions link;
  FrontendOptions http;
  // The limit on HTTP connections that wait for their peers. Each worker gets an equal part.
  size_t max_handshakes = 0;
  WorkerOptions worker;
};

}  // namespace belfry
