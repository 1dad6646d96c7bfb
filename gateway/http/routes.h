#pragma once

#include <memory>

#include "common/runtime/busy.h"
#include "common/net/certificate.h"
#include "gateway/auth/origins.h"
#include "gateway/http/overload.h"
#include "gateway/http/request.h"

namespace belfry {

// What browsers can ask of the gateway over HTTP. One instance serves every worker.
class Routes {
 public:
  struct Options {
    OriginPolicy origins;
    Authenticator::Options sign_in;
    bool bus_enabled = true;
    double requests_per_second = 0;
    uint64_t max_memory_bytes = 0;
    std::shared_ptr<Certificate> certificate;  // Null without TLS.
  };

  Routes(Options options, Metrics& metrics);

  // Serves a connection that was accepted onto `worker`.
  void Serve(Worker& worker, TcpSocket socket);

  // These three are for any thread. Draining ends each connection after its next answer.
  void StartDraining() { commons_.draining = true; }
  absl::Status Readiness() const {
    return commons_.draining ? absl::UnavailableError("draining")
                             : commons_.authenticator.Readiness();
  }
  bool idle() const { return requests_.idle(); }

  // Call once the workers have stopped, before they are destroyed.
  void Stop() { commons_.authenticator.Stop(); }

 private:
  void Dispatch(Worker& worker, bool short_of_files, const std::shared_ptr<Exchange>& exchange);
  void ServeConfig(const Request& request) const;

  const Options options_;
  Commons commons_;
  Overload overload_;
  Busy requests_;
};

}  // namespace belfry
