#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "common/audit.h"
#include "common/http_server.h"
#include "gateway/auth/authenticator.h"
#include "gateway/http/unsent_bytes.h"
#include "gateway/session/worker.h"

namespace belfry {

// One request to a route. Copy it to answer later, on the same worker.
struct Request {
  const HttpRequest& http() const { return exchange->request(); }

  // Calls `done` for a caller whose token is good, and answers any other itself.
  void SignIn(Authenticator::Cookies cookies, std::function<void(const v1::Caller&)> done) const;

  // These answer, with the headers of CORS.
  void Respond(HttpResponse response) const;
  void Deny(const Denial& denial) const;
  // For what the broker refused.
  void Refuse(v1::Refusal refusal) const;

  Worker& worker;
  const Authenticator& authenticator;
  Audit& audit;
  UnsentBytes& unsent;
  std::shared_ptr<Exchange> exchange;
  std::string id;                                  // What stands for {id} in the route's path.
  bool cors = false;                               // It has an Origin, and that is allowed.
  bool credentials = false;                        // Such a page may send cookies.
  std::string_view unauthorized = "unauthorized";  // The route's word for bad credentials.
};

}  // namespace belfry
