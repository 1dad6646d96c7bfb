#pragma once

#include <google/protobuf/message.h>
#include <functional>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "broker/server/call_policy.h"
#include "broker/server/requests/encoded_request.h"
#include "common/base/clock.h"

namespace belfry {

// One unary call, from gRPC or HTTP, whose request has not been decoded. Answer it exactly once, on
// the loop.
struct RawUnaryCall {
  std::shared_ptr<const EncodedRequest> request;
  Time deadline;
  std::function<bool()> abandoned;
  std::function<void(const absl::StatusOr<const google::protobuf::Message*>&)> answer;
  CallAuth auth;
};

// The same with types, as a handler gets it. `Request` is a message, or EncodedRequest for a
// handler that does its own decoding.
template <typename Request, typename Response>
class UnaryCall {
 public:
  UnaryCall(std::shared_ptr<const Request> request, RawUnaryCall call)
      : request_(std::move(request)), call_(std::move(call)) {
    call_.request = nullptr;
  }

  const Request& request() const { return *request_; }
  const std::shared_ptr<const Request>& shared_request() const { return request_; }
  // About what a call with an EncodedRequest holds in memory.
  size_t bytes() const { return EncodedRequest::kBytesPerCall + request_->bytes().size(); }

  // The same call, for a wait during which only its answer is needed.
  UnaryCall WithoutRequest() const { return {nullptr, call_}; }

  const CallAuth& auth() const { return call_.auth; }
  Time deadline() const { return call_.deadline; }
  // Whether the caller has stopped waiting.
  bool abandoned() const { return call_.abandoned(); }

  void Answer(const absl::StatusOr<Response>& response) const {
    if (!response.ok()) return call_.answer(response.status());
    call_.answer(&*response);
  }

 private:
  std::shared_ptr<const Request> request_;
  RawUnaryCall call_;
};

}  // namespace belfry
