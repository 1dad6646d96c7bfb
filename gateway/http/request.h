#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "common/runtime/audit.h"
#include "common/net/http_server.h"
#include "gateway/auth/authenticator.h"
#include "gateway/http/unsent_bytes.h"
#include "gateway/http/user_rates.h"
#include "gateway/session/worker.h"

namespace belfry {

// What the requests of all workers share.
struct Commons {
  Commons(const Authenticator::Options& sign_in, double requests_per_second, Metrics& metrics)
      : authenticator(sign_in), rates(requests_per_second), metrics_(metrics) {}

  void CountResponse(http::status status);

  Authenticator authenticator;
  Audit audit{"sign_in_refused"};
  UnsentBytes unsent;
  UserRates rates;
  std::atomic<bool> draining = false;

 private:
  Metrics& metrics_;
};

// One request to a route. Copy it to answer later, on the same worker.
struct Request {
  const HttpRequest& http() const { return exchange->request(); }

  // Calls `done` for a caller whose token is good and who is within their rate, and answers any
  // other itself.
  void SignIn(Authenticator::Cookies cookies, std::function<void(const v1::Caller&)> done) const;

  // These answer, with the headers of CORS.
  void Respond(HttpResponse response) const;
  void Deny(const Denial& denial) const;
  // For what the broker refused.
  void Refuse(v1::Refusal refusal) const;

  Worker& worker;
  Commons& commons;
  std::shared_ptr<Exchange> exchange;
  std::string id;                                  // What stands for {id} in the route's path.
  bool cors = false;                               // It has an Origin, and that is allowed.
  bool credentials = false;                        // Such a page may send cookies.
  bool last = false;                               // The connection ends with the answer.
  bool rate_limited = true;                        // It counts against its user.
  std::string_view unauthorized = "unauthorized";  // The route's word for bad credentials.
};

}  // namespace belfry
