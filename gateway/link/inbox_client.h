#pragma once

#include <functional>
#include <utility>

#include "belfry/v1/link.pb.h"
#include "common/base/user_limiter.h"
#include "common/rpc/grpc_client.h"
#include "common/rpc/loop.h"

namespace belfry {

// Sends browsers' inbox calls to the broker. Each user has only a few calls under way, and their
// other calls wait here. Use it on the loop's thread.
class InboxClient {
 public:
  using Done = GrpcClient::Done<v1::InboxAnswer>;

  // `broker` returns the client for the current broker, or null while there is no link.
  InboxClient(Loop& loop, std::function<GrpcClient*()> broker)
      : loop_(loop), broker_(std::move(broker)) {}

  // Calls `done` once. It gets Unavailable if there is no link, and the answer REFUSAL_RATE_LIMITED
  // if too many of the user's calls are waiting. A call counts as under way until its answer has
  // been destroyed, which bounds the memory that one user's pages can take.
  void Send(const v1::InboxCall& call, Duration timeout, const Done& done);

  // Drops the calls that wait, whose callbacks hold their HTTP connections. Call it after the loop
  // has stopped, and while those connections' workers still exist.
  void Clear() { limiter_ = {}; }

 private:
  void Start(const v1::InboxCall& call, Duration timeout, const Done& done);

  Loop& loop_;
  std::function<GrpcClient*()> broker_;
  UserLimiter limiter_;
};

}  // namespace belfry
