#include "broker/api/http_api.h"

#include "absl/strings/ascii.h"
#include "broker/bus/message_json.h"
#include "common/http_server.h"
#include "common/json.h"
#include "google/protobuf/util/json_util.h"
#include "google/protobuf/util/type_resolver_util.h"

#include <boost/asio/post.hpp>

namespace belfry {
namespace {

namespace pb = google::protobuf;

constexpr size_t kMaxBodyBytes = size_t{4} << 20;           // As over gRPC.
constexpr const char* kTypePrefix = "type.googleapis.com";  // Well-known types need this one.

// The mapping in google.rpc.Code.
http::status HttpStatus(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kFailedPrecondition:
    case absl::StatusCode::kOutOfRange:
      return http::status::bad_request;
    case absl::StatusCode::kUnauthenticated:
      return http::status::unauthorized;
    case absl::StatusCode::kPermissionDenied:
      return http::status::forbidden;
    case absl::StatusCode::kNotFound:
      return http::status::not_found;
    case absl::StatusCode::kAlreadyExists:
    case absl::StatusCode::kAborted:
      return http::status::conflict;
    case absl::StatusCode::kResourceExhausted:
      return http::status::too_many_requests;
    case absl::StatusCode::kUnimplemented:
      return http::status::not_implemented;
    case absl::StatusCode::kUnavailable:
      return http::status::service_unavailable;
    case absl::StatusCode::kDeadlineExceeded:
      return http::status::gateway_timeout;
    default:
      return http::status::internal_server_error;
  }
}

HttpResponse Failure(const absl::Status& status) {
  return ErrorResponse(HttpStatus(status.code()),
                       absl::AsciiStrToLower(absl::StatusCodeToString(status.code())),
                       Std(status.message()));
}

HttpResponse ToResponse(const absl::StatusOr<const pb::Message*>& reply) {
  if (!reply.ok()) return Failure(reply.status());
  absl::StatusOr<std::string> json = ToJson(**reply, Unset::kOmit);
  return json.ok() ? JsonResponse(http::status::ok, *std::move(json)) : Failure(json.status());
}

}  // namespace

HttpApi::HttpApi()
    : types_(pb::util::NewTypeResolverForDescriptorPool(kTypePrefix,
                                                        pb::DescriptorPool::generated_pool())) {}

HttpApi::~HttpApi() = default;

absl::Status HttpApi::Start(const Address& address, Certificate* certificate, const Api& api,
                            Loop& loop) {
  api_ = &api;
  loop_ = &loop;
  const auto serve = [this, certificate](TcpSocket socket) {
    ServeHttp(std::move(socket), {kMaxBodyBytes, certificate},
              std::bind_front(&HttpApi::Serve, this));
  };
  return listener_.Open("HTTP_LISTEN", address, {{listener_.executor(), serve}});
}

void HttpApi::Serve(const std::shared_ptr<Exchange>& exchange) const {
  exchange->KeepUntilSent(api_->busy().Hold());
  const HttpRequest& http = exchange->request();
  const auto found = api_->methods().find(exchange->url().path());
  if (found == api_->methods().end()) {
    return exchange->Respond(
        Failure(absl::NotFoundError("no such call; paths look like /belfry.v1.Bus/Publish")));
  }
  const Api::Method& method = found->second;
  if (http.method() != http::verb::post)
    return exchange->Respond(MethodNotAllowed(http::verb::post));
  if (absl::Status status = api_->Admit(method, http[http::field::authorization]); !status.ok()) {
    return exchange->Respond(Failure(status));
  }
  if (!method.unary) {
    return exchange->Respond(Failure(absl::UnimplementedError("a streaming call needs gRPC")));
  }
  const auto request = Parse(method, http.body().empty() ? "{}" : std::string_view(http.body()));
  if (!request.ok()) return exchange->Respond(Failure(request.status()));

  const auto answer = [exchange, executor = exchange->executor()](const auto& reply) {
    asio::post(executor, [exchange, response = ToResponse(reply)]() mutable {
      exchange->Respond(std::move(response));
    });
  };
  loop_->Post([&method, call = AnyUnary{*request, http.body().size(), kNever, [] { return false; },
                                        answer}] { method.unary(call); });
}

absl::StatusOr<std::shared_ptr<const pb::Message>> HttpApi::Parse(const Api::Method& method,
                                                                  std::string_view json) const {
  // Protobuf's parser takes much that is not JSON, and is vague about the rest.
  if (absl::Status status = CheckJson(json, 2 * kMaxJsonDepth); !status.ok()) return status;
  std::string binary;
  const auto status = pb::util::JsonToBinaryString(
      types_.get(), std::string(kTypePrefix) + "/" + method.descriptor->input_type()->full_name(),
      {json.data(), json.size()}, &binary);
  if (!status.ok()) return absl::InvalidArgumentError(std::string(status.message()));
  grpc::ByteBuffer bytes = ToBuffer(std::move(binary));
  auto request = Decode(method.request_prototype(), bytes);
  if (!request) return absl::InvalidArgumentError("the request nests too deep");
  return request;
}

}  // namespace belfry
