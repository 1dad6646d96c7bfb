#include "broker/server/http_api.h"

#include <boost/asio/post.hpp>
#include <functional>
#include <utility>

#include "absl/strings/ascii.h"
#include "broker/server/requests/json_request.h"
#include "common/net/http_server.h"
#include "common/rpc/message_json.h"

namespace belfry {
namespace {

namespace pb = google::protobuf;

constexpr size_t kMaxBodyBytes = size_t{4} << 20;  // As over gRPC.
constexpr size_t kMaxPostedBytes = size_t{32} << 20;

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

// The method that a request will be let in to, or null.
const MethodTable::Method* AdmittedTo(const MethodTable& table, const HttpRequest& header) {
  const std::string_view target = header.target();
  const auto found = table.methods().find(target.substr(0, target.find('?')));
  if (found == table.methods().end()) return nullptr;
  const MethodTable::Method& method = found->second;
  return table.guard().WouldAdmit(method.policy, header[http::field::authorization]) ? &method
                                                                                     : nullptr;
}

}  // namespace

absl::Status HttpApi::Start(const Address& address, Certificate* certificate,
                            const MethodTable& table, Loop& loop) {
  table_ = &table;
  loop_ = &loop;
  // A connection has one call at a time, so each body is scheduled as a connection of its own.
  const auto schedule = [this](const HttpRequest& header, const UnreadBody& body) {
    large_reads_[AdmittedTo(*table_, header)].Submit(
        std::to_string(++large_bodies_),
        {.read = [body](const ReadScheduler::Done& done) { body.read([done] { done(0); }); },
         .refuse = [body](const absl::Status& status) { body.refuse(Failure(status)); },
         .abandoned = [] { return false; }});
  };
  const auto serve = [this, certificate, schedule](TcpSocket socket) {
    ServeHttp(std::move(socket),
              {.max_body_bytes = kMaxBodyBytes,
               .certificate = certificate,
               .busy = &table_->busy(),
               .schedule_large_body = schedule},
              std::bind_front(&HttpApi::Serve, this));
  };
  Tick();
  return listener_.Open("HTTP_LISTEN", address, {{listener_.executor(), serve}});
}

void HttpApi::Tick() {
  for (auto& [method, reads] : large_reads_) reads.Tick();
  ticker_.expires_after(ReadScheduler::kTick);
  ticker_.async_wait([this](ErrorCode cancelled) {
    if (!cancelled) Tick();
  });
}

void HttpApi::Serve(const std::shared_ptr<Exchange>& exchange) {
  const HttpRequest& http = exchange->request();
  const auto found = table_->methods().find(exchange->url().path());
  if (found == table_->methods().end()) {
    return exchange->Respond(
        Failure(absl::NotFoundError("no such call; paths look like /belfry.v1.Bus/Publish")));
  }
  const MethodTable::Method& method = found->second;
  if (http.method() != http::verb::post)
    return exchange->Respond(MethodNotAllowed(http::verb::post));
  absl::StatusOr<CallAuth> auth = table_->Admit(method, http[http::field::authorization]);
  if (!auth.ok()) return exchange->Respond(Failure(auth.status()));
  if (!method.unary) {
    return exchange->Respond(Failure(absl::UnimplementedError("a streaming call needs gRPC")));
  }
  const auto request = RequestFromJson(*method.descriptor->input_type(),
                                       http.body().empty() ? "{}" : exchange->TakeBody());
  if (!request.ok()) return exchange->Respond(Failure(request.status()));

  const auto answer = [exchange, executor = exchange->executor()](const auto& reply) {
    asio::post(executor, [exchange, response = ToResponse(reply)]() mutable {
      exchange->Respond(std::move(response));
    });
  };
  PostToLoop(method, {*request, kNever, [] { return false; }, answer, *std::move(auth)});
}

void HttpApi::PostToLoop(const MethodTable::Method& method, RawUnaryCall call) {
  // A connection has one call at a time, which is bound enough for a small one, such as a Revoke.
  const size_t size = call.request->bytes().size();
  const size_t charge = size > ReadScheduler::kWindowBytes ? size : 0;
  if (charge > 0 && posted_bytes_ + charge > kMaxPostedBytes) {
    return call.answer(absl::ResourceExhaustedError(
        "the broker is at capacity and 32 MiB of HTTP calls wait for it; nothing was done"));
  }
  posted_bytes_ += charge;
  loop_->Post([this, &method, charge, call = std::move(call)]() mutable {
    method.unary(std::move(call));
    posted_bytes_ -= charge;
  });
}

}  // namespace belfry
