#include "broker/server/grpc_server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <spdlog/spdlog.h>
#include <chrono>
#include <functional>
#include <utility>
#include <vector>

#include "absl/synchronization/notification.h"
#include "broker/server/grpc_tls.h"
#include "common/net/listener.h"

namespace belfry {

// Declares every method to gRPC as a stream of bytes. On the wire a unary call is the same thing,
// and this way a key is checked before a request is read, and a malformed one gets our own error.
// gRPC's generic service would do that too, but reflection would not list the services.
class GrpcServer::Service final : public grpc::Service {
 public:
  int Declare(const std::string& path) {
    AddMethod(new grpc::internal::RpcServiceMethod(
        path.c_str(), grpc::internal::RpcMethod::BIDI_STREAMING, nullptr));
    MarkMethodAsync(count_);
    return count_++;
  }

  using grpc::Service::RequestAsyncBidiStreaming;

 private:
  int count_ = 0;
};

GrpcServer::GrpcServer() {
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  builder_ = std::make_unique<grpc::ServerBuilder>();
  std::unique_ptr<grpc::ServerCompletionQueue> queue = builder_->AddCompletionQueue();
  queue_ = queue.get();
  loop_ = std::make_unique<Loop>(std::move(queue));
}

GrpcServer::~GrpcServer() { Stop(); }

absl::Status GrpcServer::Start(const Address& address,
                               const std::shared_ptr<Certificate>& certificate,
                               const MethodTable& table) {
  // gRPC would report a taken port only in a log line of its own.
  if (absl::Status status = CheckCanListen("LISTEN", address); !status.ok()) return status;
  table_ = &table;
  builder_->AddListeningPort(address.ToString(), ServerCredentialsFor(certificate), &port_);
  // Otherwise a second broker would share the port in silence.
  builder_->AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // Backends may keep idle channels alive with pings, and are pinged so that dead ones are freed.
  builder_->AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder_->AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  builder_->AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder_->AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
  // Probing would grow every call's window to 4 MiB or more, and gRPC would take in whole requests
  // however far behind the loop is. Without it, a window grows only while its request is read.
  builder_->AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder_->AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES,
                               static_cast<int>(ReadScheduler::kWindowBytes));

  std::vector<std::function<void()>> awaits;
  for (const auto& [path, method] : table.methods()) {
    std::unique_ptr<Service>& service = services_[method.descriptor->service()];
    if (!service) service = std::make_unique<Service>();
    awaits.emplace_back(std::bind_front(&GrpcServer::Await, this, std::ref(*service),
                                        service->Declare(path), std::cref(method)));
  }
  for (const auto& [descriptor, service] : services_) builder_->RegisterService(service.get());
  server_ = builder_->BuildAndStart();
  if (!server_) return SettingError("LISTEN", "cannot listen on " + address.ToString());
  spdlog::info("listening on {} (LISTEN)",
               Address{address.host, static_cast<uint16_t>(port_)}.ToString());
  for (const auto& await : awaits) await();
  loop_->Every(ReadScheduler::kTick, [this] {
    for (auto& [method, reads] : reads_) reads.Tick();
  });
  loop_->Start();
  return absl::OkStatus();
}

void GrpcServer::Stop() {
  if (server_ && !std::exchange(stopped_, true)) {
    const auto ended = std::make_shared<absl::Notification>();
    loop_->Post([this, ended] {
      stopping_ = true;
      loop_->AfterWrites([this] {
        for (GrpcCall* call : calls_) call->Interrupt(Stopping());
      });
      loop_->Every(std::chrono::milliseconds(1), [this, ended] {
        if (calls_.empty() && !ended->HasBeenNotified()) ended->Notify();
      });
    });
    ended->WaitForNotificationWithTimeout(absl::Milliseconds(500));
    // gRPC would cancel a call that crosses its goodbye. A lost connection is Unavailable to all.
    HangUpAll(port_);
    server_->Shutdown(std::chrono::system_clock::now());
  }
  loop_->Stop();
  reads_.clear();
  // A call that is still alive never began, and so gRPC has not returned its tag.
  for (const auto& [on_end, call] : std::exchange(awaited_, {})) {
    if (!call.expired()) Loop::DropTag(on_end);
  }
}

void GrpcServer::OnKeysChanged() {
  for (GrpcCall* call : calls_) {
    if (call->finished_) continue;
    if (const absl::Status status = table_->guard().Readmit(call->auth_); !status.ok()) {
      call->Interrupt(status);
    }
  }
}

void GrpcServer::Await(Service& service, int index, const MethodTable::Method& method) {
  const auto call = std::make_shared<GrpcCall>();
  void* on_end = Loop::Tag([this, call](bool) {
    calls_.erase(call.get());
    call->ended_ = true;
    if (call->on_end_) call->on_end_();
  });
  call->context_.AsyncNotifyWhenDone(on_end);
  awaited_.emplace(on_end, call);
  void* on_start = Loop::Tag([this, &service, index, &method, call, on_end](bool started) {
    if (!started) return;  // The server is stopping.
    awaited_.erase(on_end);
    Await(service, index, method);
    Dispatch(method, call);
  });
  service.RequestAsyncBidiStreaming(index, &call->context_, &call->stream_, queue_, queue_,
                                    on_start);
}

void GrpcServer::Dispatch(const MethodTable::Method& method,
                          const std::shared_ptr<GrpcCall>& call) {
  if (stopping_) return call->Interrupt(Stopping());
  if (!call->ended()) calls_.insert(call.get());
  // Held first, so that a drain either waits for the call or has refused it.
  if (method.unary) call->busy_ = table_->busy().Hold();
  absl::StatusOr<CallAuth> auth = table_->Admit(method, call->Header("authorization"));
  if (!auth.ok()) return call->Finish(auth.status());
  call->auth_ = *std::move(auth);
  if (method.stream) return method.stream(call);
  reads_[&method].Submit(call->peer(), {.read = std::bind_front(&GrpcServer::ReadRequest, this,
                                                                std::cref(method), call),
                                        .refuse = std::bind_front(&GrpcCall::Finish, call),
                                        .abandoned = std::bind_front(&GrpcCall::ended, call)});
}

void GrpcServer::ReadRequest(const MethodTable::Method& method,
                             const std::shared_ptr<GrpcCall>& call, ReadScheduler::Done done) {
  // It lost its key while it waited for its turn.
  if (call->finished()) return loop_->Defer([done = std::move(done)] { done(0); });
  const auto on_read = [this, &method, call,
                        done = std::move(done)](const GrpcCall::Encoded& request) {
    if (!request.ok()) {
      call->Finish(request.status());
    } else if (!*request) {
      call->Finish(absl::InvalidArgumentError("no request was sent"));
    } else if (!call->finished_) {
      Handle(method, call, *request);
    }
    done(request.ok() && *request ? (*request)->bytes().size() : 0);
  };
  call->ReadEncoded(*method.descriptor->input_type(), on_read);
}

void GrpcServer::Handle(const MethodTable::Method& method, const std::shared_ptr<GrpcCall>& call,
                        const std::shared_ptr<const EncodedRequest>& request) {
  if (const absl::Status status = table_->StillAdmitted(method); !status.ok()) {
    return call->Finish(status);
  }
  if (method.server_stream) return method.server_stream(*request, call);
  const auto answer = [this, call](const auto& response) {
    if (!response.ok()) return call->Finish(response.status());
    loop_->AfterWrites([call, bytes = (*response)->SerializeAsString()]() mutable {
      call->Reply(std::move(bytes));
    });
  };
  // A unary call that has got this far runs to its end, whatever becomes of its key.
  method.unary({request, call->deadline(), [call] { return call->ended(); }, answer,
                std::exchange(call->auth_, {})});
}

}  // namespace belfry
