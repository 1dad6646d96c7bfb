#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string_view>
#include <utility>

#include "belfry/v1/link.pb.h"
#include "common/net/http_server.h"
#include "common/runtime/audit.h"
#include "gateway/auth/authenticator.h"
#include "gateway/http/response_counter.h"
#include "gateway/http/router.h"
#include "gateway/http/unsent_response_limiter.h"
#include "gateway/http/user_rate_limiter.h"
#include "gateway/websocket/websocket_acceptor.h"
#include "gateway/worker/worker.h"

namespace belfry {

// The state that the requests of all workers share. Every member is thread-safe.
struct SharedHttpState {
  SharedHttpState(const AuthenticatorOptions& sign_in, double requests_per_second, Metrics& metrics)
      : authenticator(sign_in), rates(requests_per_second), responses(metrics) {}

  Authenticator authenticator;
  Audit audit{"sign_in_refused"};
  UnsentResponseLimiter unsent;
  UserRateLimiter rates;
  ResponseCounter responses;
  std::atomic<bool> draining = false;
};

// The state that the requests of one worker share. Destroy it after the worker's thread has ended,
// and before the worker.
struct WorkerHttpState {
  WorkerHttpState(Worker& owner, std::shared_ptr<IdleConnectionLimiter> limiter)
      : worker(owner), idle_limiter(std::move(limiter)), websockets(owner) {}

  Worker& worker;
  std::shared_ptr<IdleConnectionLimiter> idle_limiter;
  WebSocketAcceptor websockets;
};

// An HTTP request, as a route's handler gets it. To answer later, keep a copy, and use that on the
// same worker's thread.
struct RouteRequest {
  const HttpRequest& http() const { return exchange->request(); }
  // Returns the body, which the server has read in full before it calls the handler.
  std::string_view body() const { return http().body(); }

  // Calls `done` if the request has a valid token and its user is within their rate. Otherwise it
  // answers the request itself.
  void SignIn(Authenticator::Cookies cookies, std::function<void(const v1::Caller&)> done) const;

  // Sends `response`, with the CORS headers added.
  void Respond(HttpResponse response) const;
  // Responds with the error for a failed authentication.
  void Deny(const Denial& denial) const;
  // Responds with the error for a refusal by the broker.
  void Refuse(v1::Refusal refusal) const;

  SharedHttpState& shared;
  WorkerHttpState& local;
  std::shared_ptr<Exchange> exchange;
  const Route* route = nullptr;  // It is set before the route's handler is called.
  PathParams params;
  bool cors = false;              // Whether the request has an Origin, and that is allowed.
  bool cors_credentials = false;  // Whether a page of an allowed origin may send cookies.
  bool close_connection = false;  // Whether the connection ends with the response.
};

}  // namespace belfry
