#include "common/rpc/grpc_client.h"

namespace belfry {

struct GrpcClient::PendingRpc {
  grpc::ClientContext context;
  std::unique_ptr<grpc::GenericClientAsyncResponseReader> reader;
  grpc::ByteBuffer response;
  grpc::Status status;
  GrpcClient* client = nullptr;  // Null once the client has been destroyed.
};

GrpcClient::~GrpcClient() {
  for (const std::weak_ptr<PendingRpc>& weak : pending_) {
    if (const auto call = weak.lock()) {
      call->client = nullptr;
      call->context.TryCancel();
    }
  }
}

void GrpcClient::Send(const std::string& path, const google::protobuf::Message& request,
                      Duration timeout,
                      std::function<void(absl::StatusOr<grpc::ByteBuffer>)> done) {
  const auto call = std::make_shared<PendingRpc>();
  call->client = this;
  const auto place = pending_.insert(pending_.end(), call);
  call->context.set_deadline(std::chrono::system_clock::now() + timeout);
  call->context.AddMetadata("authorization", authorization_);
  call->reader = stub_.PrepareUnaryCall(&call->context, path, ToBuffer(request.SerializeAsString()),
                                        loop_.queue());
  call->reader->StartCall();
  const auto on_end = [call, place, done = std::move(done)](bool) {
    if (call->client != nullptr) call->client->pending_.erase(place);
    if (call->status.ok()) return done(call->response);
    done(absl::Status(static_cast<absl::StatusCode>(call->status.error_code()),
                      call->status.error_message()));
  };
  call->reader->Finish(&call->response, &call->status, Loop::Tag(on_end));
}

}  // namespace belfry
