#pragma once

#include <memory>

#include "common/http_server.h"
#include "gateway/auth/token_verifier.h"
#include "gateway/http/origins.h"
#include "gateway/session/worker.h"

namespace belfry {

// What browsers can ask of the gateway over HTTP. One instance serves every worker.
class Routes {
 public:
  struct Options {
    OriginPolicy origins;
    TokenVerifier::Options tokens;
    bool bus_enabled = true;
  };

  explicit Routes(Options options) : options_(std::move(options)), tokens_(options_.tokens) {}

  // Serves a connection that was accepted onto `worker`.
  void Serve(Worker& worker, TcpSocket socket) const;

 private:
  struct Request;

  void Dispatch(Worker& worker, const std::shared_ptr<Exchange>& exchange) const;
  void Config(const Request& request) const;
  void Ticket(const Request& request) const;
  void Socket(const Request& request) const;
  absl::StatusOr<v1::Principal> Authenticate(const Request& request) const;

  Options options_;
  TokenVerifier tokens_;
};

}  // namespace belfry
