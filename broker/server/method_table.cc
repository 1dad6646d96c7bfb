#include "broker/server/method_table.h"

#include "common/rpc/wire.h"

namespace belfry {
namespace {

const google::protobuf::MethodDescriptor* FindMethod(const std::string& name) {
  return google::protobuf::DescriptorPool::generated_pool()->FindMethodByName(name);
}

}  // namespace

void MethodTable::AddUntyped(
    const std::string& name, const CallPolicy& policy,
    std::function<Future<absl::StatusOr<std::unique_ptr<Message>>>(const Message&)> handler) {
  const Message* prototype = google::protobuf::MessageFactory::generated_factory()->GetPrototype(
      FindMethod(name)->input_type());
  AddRaw(name, policy, prototype,
         [handler = std::move(handler)](const Decoded& request, const RawUnaryCall& call) {
           handler(*request).Then([request, answer = call.answer](const auto& response) {
             response.ok() ? answer(response->get()) : answer(response.status());
           });
         });
}

absl::StatusOr<CallAuth> MethodTable::Admit(const Method& method,
                                            std::string_view authorization) const {
  absl::StatusOr<CallAuth> auth = guard_.Admit(method.policy, authorization);
  if (!auth.ok() || method.policy.callers == CallPolicy::Callers::kAnybody) return auth;
  if (absl::Status ready = Readiness(); !ready.ok()) return ready;
  return auth;
}

absl::StatusOr<MethodTable::Decoded> MethodTable::DecodeAndCheck(const Message* prototype,
                                                                 const EncodedRequest& encoded,
                                                                 const CallAuth& auth) const {
  Decoded request;
  if (prototype != nullptr) {
    request = Decode(*prototype, encoded.bytes());
    if (!request) return Malformed(*prototype->GetDescriptor());
  }
  if (absl::Status status = guard_.CheckRequest(auth, request.get()); !status.ok()) return status;
  return request;
}

MethodTable::Method& MethodTable::Add(const std::string& name, const CallPolicy& policy) {
  const auto* descriptor = FindMethod(name);
  const std::string path = "/" + descriptor->service()->full_name() + "/" + descriptor->name();
  Method& method = methods_.emplace(path, Method{descriptor, policy}).first->second;
  method.policy.method = descriptor->service()->name() + "." + descriptor->name();
  return method;
}

void MethodTable::AddRaw(const std::string& name, const CallPolicy& policy,
                         const Message* prototype, RawHandler handler) {
  Add(name, policy).unary = [this, name, prototype, &ok = CallCounter(name, absl::StatusCode::kOk),
                             handler = std::move(handler)](RawUnaryCall call) {
    call.answer = [this, &name, &ok, answer = std::move(call.answer)](const auto& response) {
      (response.ok() ? ok : CallCounter(name, response.status().code())).Increment();
      answer(response);
    };
    const absl::StatusOr<Decoded> request = DecodeAndCheck(prototype, *call.request, call.auth);
    if (!request.ok()) return call.answer(request.status());
    if (*request && call.auth.policy->Has(CallPolicy::kAudited)) {
      call.answer = [this, auth = call.auth, request = *request,
                     answer = std::move(call.answer)](const auto& response) {
        guard_.RecordCall(auth, *request, response.status());
        answer(response);
      };
    }
    handler(*request, std::move(call));
  };
}

Counter& MethodTable::CallCounter(const std::string& method, absl::StatusCode code) {
  return metrics_.AddCounter("belfry_broker_calls_total",
                             "Unary calls that were let in, over gRPC or HTTP.",
                             {{"method", method}, {"code", absl::StatusCodeToString(code)}});
}

}  // namespace belfry
