#pragma once

#include <functional>
#include <string>

#include "absl/status/status.h"
#include "common/net/listener.h"
#include "common/runtime/metrics.h"
#include "common/runtime/watchdog.h"

namespace belfry {

class Exchange;

// Serves /healthz, /readyz and /metrics from a thread of its own, so that they are answered even
// when the program is overloaded.
class AdminServer {
 public:
  // `readiness` is called on the server's thread. If it fails, its message says why the program is
  // not ready.
  AdminServer(std::function<absl::Status()> readiness, Metrics& metrics);
  ~AdminServer() { listener_.Close(); }

  // Makes /healthz and /readyz fail, and report `name`, while the thread behind `post` or
  // `executor` is stuck. Call these before Start. The thread's loop must outlive the server.
  void Watch(std::string name, Watchdog::Post post);
  void Watch(std::string name, const Executor& executor);

  absl::Status Start(const Address& address);

 private:
  void Tick();
  void Serve(Exchange& exchange);
  absl::Status Readiness() const;

  std::function<absl::Status()> readiness_;
  Metrics& metrics_;
  Counter& dropped_log_lines_;
  Watchdog watchdog_;
  Listener listener_;
  Timer tick_{listener_.executor()};
};

}  // namespace belfry
