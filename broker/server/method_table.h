#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "broker/server/grpc_call.h"
#include "broker/auth/keyring.h"
#include "common/runtime/busy.h"
#include "common/runtime/metrics.h"
#include "common/base/text.h"
#include "google/protobuf/descriptor.h"

namespace belfry {

// One unary call, whatever carried it. Answer it exactly once, on the loop.
struct AnyUnary {
  std::shared_ptr<const EncodedRequest> request;
  Time deadline;
  std::function<bool()> abandoned;
  std::function<void(const absl::StatusOr<const google::protobuf::Message*>&)> answer;
};

// Fails with InvalidArgument.
template <typename Request>
absl::StatusOr<std::shared_ptr<const Request>> DecodeRequest(const EncodedRequest& encoded) {
  auto request = Decode(Request::default_instance(), encoded.bytes());
  if (!request) return Malformed(*Request::descriptor());
  return std::static_pointer_cast<const Request>(std::move(request));
}

// `Request` is a message, or EncodedRequest for a handler that does its own decoding.
template <typename Request, typename Response>
class Unary {
 public:
  Unary(std::shared_ptr<const Request> request, AnyUnary call)
      : request_(std::move(request)), call_(std::move(call)) {
    call_.request = nullptr;
  }

  const Request& request() const { return *request_; }
  const std::shared_ptr<const Request>& shared_request() const { return request_; }
  // About what the call holds in memory. Decoded, many small fields take far more than they did
  // to send.
  size_t bytes() const {
    if constexpr (std::is_same_v<Request, EncodedRequest>) {
      return EncodedRequest::kBytesPerCall + request_->bytes().size();
    } else {
      return EncodedRequest::kBytesPerCall + request_->SpaceUsedLong();
    }
  }

  // The same call, holding `request` instead.
  template <typename Other>
  Unary<Other, Response> With(std::shared_ptr<const Other> request) const {
    return {std::move(request), call_};
  }
  // The same call, for a wait during which only its answer is needed.
  Unary WithoutRequest() const { return {nullptr, call_}; }

  Time deadline() const { return call_.deadline; }
  // Whether the caller has stopped waiting.
  bool abandoned() const { return call_.abandoned(); }

  void Answer(const absl::StatusOr<Response>& response) const {
    if (!response.ok()) return call_.answer(response.status());
    call_.answer(&*response);
  }

 private:
  std::shared_ptr<const Request> request_;
  AnyUnary call_;
};

// The table of what the broker serves. Services fill it in, and servers read it.
class Api {
 public:
  using StreamHandler = std::function<void(std::shared_ptr<Call>)>;

  struct Method {
    const google::protobuf::MethodDescriptor* descriptor;
    const Keyring* keys;  // Null if the method is open to all.
    // One of these is set.
    std::function<void(AnyUnary)> unary;
    std::function<void(const EncodedRequest&, const std::shared_ptr<Call>&)> server_stream;
    StreamHandler stream;
  };

  // `readiness` may be called on any thread.
  Api(std::function<absl::Status()> readiness, Metrics& metrics)
      : readiness_(std::move(readiness)), metrics_(metrics) {}

  absl::Status Readiness() const { return draining_ ? Stopping() : readiness_(); }
  // For a call that was admitted some time ago. A drain lets it finish, but a lost lease does not.
  absl::Status StillAdmitted(const Method& method) const {
    return method.keys == nullptr ? absl::OkStatus() : readiness_();
  }

  // Refuses new calls from now on. Those that have begun hold `busy`.
  void StartDraining() { draining_ = true; }
  const Busy& busy() const { return busy_; }

  // Whether a call may go on, given its authorization header.
  absl::Status Admit(const Method& method, std::string_view authorization) const {
    if (method.keys == nullptr) return absl::OkStatus();
    const absl::Status status = method.keys->Check(authorization);
    return status.ok() ? Readiness() : status;
  }

  // `name` is the method's full name, as in belfry.v1.Bus.Publish.
  template <typename Request, typename Response>
  void AddUnary(const std::string& name, const Keyring* keys,
                std::function<void(Unary<Request, Response>)> handler) {
    Add(name, keys).unary = [this, name, &ok = Calls(name, absl::StatusCode::kOk),
                             handler = std::move(handler)](AnyUnary call) {
      call.answer = [this, &name, &ok, answer = std::move(call.answer)](const auto& response) {
        (response.ok() ? ok : Calls(name, response.status().code())).Increment();
        answer(response);
      };
      if constexpr (std::is_same_v<Request, EncodedRequest>) {
        auto request = std::move(call.request);
        handler({std::move(request), std::move(call)});
      } else {
        auto request = DecodeRequest<Request>(*call.request);
        if (!request.ok()) return call.answer(request.status());
        handler({*std::move(request), std::move(call)});
      }
    };
  }

  template <typename Service, typename Request, typename Response>
  void AddUnary(const std::string& name, const Keyring* keys, Service* service,
                void (Service::*handler)(const Unary<Request, Response>&)) {
    AddUnary<Request, Response>(name, keys, std::bind_front(handler, service));
  }

  template <typename Request>
  void AddServerStream(const std::string& name, const Keyring* keys,
                       std::function<void(const Request&, const std::shared_ptr<Call>&)> handler) {
    Add(name, keys).server_stream = [handler = std::move(handler)](const EncodedRequest& encoded,
                                                                   const auto& call) {
      const auto request = DecodeRequest<Request>(encoded);
      request.ok() ? handler(**request, call) : call->Finish(request.status());
    };
  }

  void AddStream(const std::string& name, const Keyring* keys, StreamHandler handler) {
    Add(name, keys).stream = std::move(handler);
  }

  // By path, as in /belfry.v1.Bus/Publish.
  const StableStringMap<Method>& methods() const { return methods_; }

 private:
  Counter& Calls(const std::string& method, absl::StatusCode code) {
    return metrics_.AddCounter("belfry_broker_calls_total",
                               "Unary calls that were let in, over gRPC or HTTP.",
                               {{"method", method}, {"code", absl::StatusCodeToString(code)}});
  }

  Method& Add(const std::string& name, const Keyring* keys) {
    const auto* method = google::protobuf::DescriptorPool::generated_pool()->FindMethodByName(name);
    return methods_["/" + method->service()->full_name() + "/" + method->name()] = {method, keys};
  }

  std::function<absl::Status()> readiness_;
  Metrics& metrics_;
  std::atomic<bool> draining_ = false;
  Busy busy_;
  StableStringMap<Method> methods_;
};

}  // namespace belfry
