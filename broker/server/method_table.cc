#include "broker/server/method_table.h"

#include "common/rpc/wire.h"

namespace belfry {
namespace {

const google::protobuf::MethodDescriptor* FindMethod(const std::string& name) {
  return google::protobuf::DescriptorPool::generated_pool()->FindMethodByName(name);
}

}  // namespace

void MethodTable::AddUntyped(
    const std::string& name, const Keyring* keys,
    std::function<Future<absl::StatusOr<std::unique_ptr<Message>>>(const Message&)> handler) {
  const Message* prototype = google::protobuf::MessageFactory::generated_factory()->GetPrototype(
      FindMethod(name)->input_type());
  AddRaw(name, keys, [prototype, handler = std::move(handler)](const RawUnaryCall& call) {
    const auto request = DecodeRequest(*prototype, *call.request);
    if (!request.ok()) return call.answer(request.status());
    handler(**request).Then([request, answer = call.answer](const auto& response) {
      response.ok() ? answer(response->get()) : answer(response.status());
    });
  });
}

absl::Status MethodTable::Admit(const Method& method, std::string_view authorization) const {
  if (method.keys == nullptr) return absl::OkStatus();
  const absl::Status status = method.keys->Check(authorization);
  return status.ok() ? Readiness() : status;
}

absl::StatusOr<std::shared_ptr<const MethodTable::Message>> MethodTable::DecodeRequest(
    const Message& prototype, const EncodedRequest& encoded) {
  std::shared_ptr<const Message> request = Decode(prototype, encoded.bytes());
  if (!request) return Malformed(*prototype.GetDescriptor());
  return request;
}

MethodTable::Method& MethodTable::Add(const std::string& name, const Keyring* keys) {
  const auto* method = FindMethod(name);
  return methods_["/" + method->service()->full_name() + "/" + method->name()] = {method, keys};
}

void MethodTable::AddRaw(const std::string& name, const Keyring* keys,
                         std::function<void(RawUnaryCall)> handler) {
  Add(name, keys).unary = [this, name, &ok = CallCounter(name, absl::StatusCode::kOk),
                           handler = std::move(handler)](RawUnaryCall call) {
    call.answer = [this, &name, &ok, answer = std::move(call.answer)](const auto& response) {
      (response.ok() ? ok : CallCounter(name, response.status().code())).Increment();
      answer(response);
    };
    handler(std::move(call));
  };
}

Counter& MethodTable::CallCounter(const std::string& method, absl::StatusCode code) {
  return metrics_.AddCounter("belfry_broker_calls_total",
                             "Unary calls that were let in, over gRPC or HTTP.",
                             {{"method", method}, {"code", absl::StatusCodeToString(code)}});
}

}  // namespace belfry
