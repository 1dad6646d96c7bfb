#pragma once

#include <functional>

#include "absl/status/status.h"
#include "common/listener.h"

namespace belfry {

// Serves /healthz and /readyz from a thread of its own, so that probes are answered under load.
class AdminServer {
 public:
  // `readiness` is called on that thread; an error's message says why the program is not ready.
  explicit AdminServer(std::function<absl::Status()> readiness)
      : readiness_(std::move(readiness)) {}

  absl::Status Start(const Address& address);

 private:
  std::function<absl::Status()> readiness_;
  Listener listener_;
};

}  // namespace belfry
