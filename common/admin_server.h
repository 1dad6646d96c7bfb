#pragma once

#include <functional>

#include "absl/status/status.h"
#include "common/listener.h"
#include "common/metrics.h"

namespace belfry {

// Serves /healthz, /readyz and /metrics from a thread of its own, so that they are answered under
// load.
class AdminServer {
 public:
  // `readiness` is called on that thread; an error's message says why the program is not ready.
  AdminServer(std::function<absl::Status()> readiness, Metrics& metrics);

  absl::Status Start(const Address& address);

 private:
  std::function<absl::Status()> readiness_;
  Metrics& metrics_;
  Listener listener_;
};

}  // namespace belfry
