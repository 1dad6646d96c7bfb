#pragma once

#include <cstdint>
#include <memory>

#include "absl/status/status.h"
#include "common/net/certificate.h"
#include "common/runtime/busy.h"
#include "gateway/auth/origins.h"
#include "gateway/http/overload_guard.h"
#include "gateway/http/route_request.h"
#include "gateway/http/router.h"

namespace belfry {

struct FrontendOptions {
  OriginPolicy origins;
  AuthenticatorOptions sign_in;
  bool bus_enabled = true;
  double requests_per_second = 0;  // The limit for each user.
  uint64_t max_memory_bytes = 0;
  std::shared_ptr<Certificate> certificate;  // Null without TLS.
};

// The gateway's HTTP server for browsers. It applies what all routes have in common (overload,
// CORS, 404 and 405), and passes each request to its route. One instance serves every worker, and
// must outlive the workers and the link, which hold its requests.
class HttpFrontend {
 public:
  HttpFrontend(FrontendOptions options, Metrics& metrics);

  // Serves HTTP on a connection that has just been accepted. Call it on the thread of
  // `local.worker`.
  void Serve(WorkerHttpState& local, TcpSocket socket);

  // The other methods may be called on any thread.

  // From now on, every connection ends after its next response.
  void StartDraining() { shared_.draining = true; }
  absl::Status Readiness() const {
    return shared_.draining ? absl::UnavailableError("draining")
                            : shared_.authenticator.Readiness();
  }
  // Returns whether every request has been answered.
  bool idle() const { return requests_.idle(); }

  // Call this after the workers have stopped, and before they are destroyed.
  void Stop() { shared_.authenticator.Stop(); }

 private:
  void Dispatch(WorkerHttpState& local, bool short_of_files,
                const std::shared_ptr<Exchange>& exchange);

  const FrontendOptions options_;
  const Router router_;
  SharedHttpState shared_;
  OverloadGuard overload_;
  Busy requests_;
};

}  // namespace belfry
