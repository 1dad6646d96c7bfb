#pragma once

#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>
#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "broker/server/call_policy.h"
#include "broker/server/grpc_call.h"
#include "broker/server/key_guard.h"
#include "broker/server/requests/encoded_request.h"
#include "broker/server/unary_call.h"
#include "common/base/future.h"
#include "common/base/text.h"
#include "common/runtime/busy.h"
#include "common/runtime/metrics.h"

namespace belfry {

// The methods that the broker serves, and who may call them. The services fill the table in before
// the loop starts. The gRPC server and the HTTP server both serve from it.
class MethodTable {
 public:
  using Message = google::protobuf::Message;
  using StreamHandler = std::function<void(std::shared_ptr<GrpcCall>)>;

  struct Method {
    const google::protobuf::MethodDescriptor* descriptor;
    CallPolicy policy;
    // One of these is set.
    std::function<void(RawUnaryCall)> unary;
    std::function<void(const EncodedRequest&, const std::shared_ptr<GrpcCall>&)> server_stream;
    StreamHandler stream;
  };

  // `readiness` may be called on any thread.
  MethodTable(std::function<absl::Status()> readiness, KeyGuard& guard, Metrics& metrics)
      : readiness_(std::move(readiness)), guard_(guard), metrics_(metrics) {}

  // Adding methods. `name` is a method's full name, as in belfry.v1.Bus.Publish. A handler gets
  // only the calls that `policy` allows.

  // For a handler that returns its answer, as a coroutine may. The request lasts until then.
  template <typename Request, typename Response>
  void AddAsync(const std::string& name, const CallPolicy& policy,
                std::function<Future<absl::StatusOr<Response>>(const Request&)> handler) {
    AddUnary<Request, Response>(name, policy, [handler = std::move(handler)](const auto& call) {
      handler(call.request()).Then([call](const auto& response) { call.Answer(response); });
    });
  }

  // The same for a handler that knows its messages' types only from their descriptors.
  void AddUntyped(
      const std::string& name, const CallPolicy& policy,
      std::function<Future<absl::StatusOr<std::unique_ptr<Message>>>(const Message&)> handler);

  // For a handler that answers the call itself, and may look at its deadline.
  template <typename Request, typename Response>
  void AddUnary(const std::string& name, const CallPolicy& policy,
                std::function<void(UnaryCall<Request, Response>)> handler) {
    if constexpr (std::is_same_v<Request, EncodedRequest>) {
      AddRaw(name, policy, nullptr, [handler = std::move(handler)](const auto&, RawUnaryCall call) {
        auto request = std::move(call.request);
        handler({std::move(request), std::move(call)});
      });
    } else {
      AddRaw(name, policy, &Request::default_instance(),
             [handler = std::move(handler)](const Decoded& request, RawUnaryCall call) {
               handler({std::static_pointer_cast<const Request>(request), std::move(call)});
             });
    }
  }

  template <typename Request>
  void AddServerStream(
      const std::string& name, const CallPolicy& policy,
      std::function<void(const Request&, const std::shared_ptr<GrpcCall>&)> handler) {
    Add(name, policy).server_stream = [this, handler = std::move(handler)](
                                          const EncodedRequest& encoded, const auto& call) {
      const auto request = DecodeAndCheck(&Request::default_instance(), encoded, call->auth());
      if (!request.ok()) return call->Finish(request.status());
      call->auth().request = *request;
      handler(static_cast<const Request&>(**request), call);
    };
  }

  // For a unary method that this broker cannot serve. Each call of it gets `status`.
  void AddRefusal(const std::string& name, const CallPolicy& policy, const absl::Status& status) {
    AddRaw(name, policy, nullptr,
           [status](const auto&, const RawUnaryCall& call) { call.answer(status); });
  }

  void AddStream(const std::string& name, const CallPolicy& policy, StreamHandler handler) {
    Add(name, policy).stream = std::move(handler);
  }

  // Serving them.

  // By path, as in /belfry.v1.Bus/Publish.
  const StableStringMap<Method>& methods() const { return methods_; }

  absl::Status Readiness() const { return draining_ ? Stopping() : readiness_(); }
  // Whether a call may begin, given its authorization header.
  absl::StatusOr<CallAuth> Admit(const Method& method, std::string_view authorization) const;
  // Whether a call that was admitted some time ago may go on. A drain lets it, and a lost lease
  // does not.
  absl::Status StillAdmitted(const Method& method) const {
    return method.policy.callers == CallPolicy::Callers::kAnybody ? absl::OkStatus() : readiness_();
  }

  KeyGuard& guard() const { return guard_; }

  // Refuses new calls from now on. Those that have begun are counted by busy().
  void StartDraining() { draining_ = true; }
  const Busy& busy() const { return busy_; }

 private:
  using Decoded = std::shared_ptr<const Message>;
  using RawHandler = std::function<void(const Decoded&, RawUnaryCall)>;

  // Checks the request against the caller's key. With a null `prototype` it stays encoded, and the
  // result is null.
  absl::StatusOr<Decoded> DecodeAndCheck(const Message* prototype, const EncodedRequest& encoded,
                                         const CallAuth& auth) const;

  Method& Add(const std::string& name, const CallPolicy& policy);
  // Also counts the method's answers, and has them audited if its policy says so.
  void AddRaw(const std::string& name, const CallPolicy& policy, const Message* prototype,
              RawHandler handler);
  Counter& CallCounter(const std::string& method, absl::StatusCode code);

  std::function<absl::Status()> readiness_;
  KeyGuard& guard_;
  Metrics& metrics_;
  std::atomic<bool> draining_ = false;
  Busy busy_;
  StableStringMap<Method> methods_;
};

}  // namespace belfry
