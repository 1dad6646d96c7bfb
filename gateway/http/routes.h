#pragma once

#include <memory>

#include "gateway/auth/origins.h"
#include "gateway/http/request.h"

namespace belfry {

// What browsers can ask of the gateway over HTTP. One instance serves every worker.
class Routes {
 public:
  struct Options {
    OriginPolicy origins;
    Authenticator::Options sign_in;
    bool bus_enabled = true;
  };

  explicit Routes(Options options)
      : options_(std::move(options)), authenticator_(options_.sign_in) {}

  // Serves a connection that was accepted onto `worker`.
  void Serve(Worker& worker, TcpSocket socket);

  // Call once the workers have stopped, before they are destroyed.
  void Stop() { authenticator_.Stop(); }

 private:
  void Dispatch(Worker& worker, const std::shared_ptr<Exchange>& exchange);
  void ServeConfig(const Request& request) const;

  const Options options_;
  Authenticator authenticator_;
  UnsentBytes unsent_;
  Audit refused_{"sign_in_refused"};
};

}  // namespace belfry
