#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <functional>
#include <list>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "common/rpc/loop.h"
#include "common/rpc/wire.h"

namespace belfry {

// Makes unary gRPC calls that carry a Bearer key. Use it only on the loop's thread, where the
// callbacks also run.
class GrpcClient {
 public:
  template <typename Response>
  using Done = std::function<void(const absl::StatusOr<std::shared_ptr<const Response>>&)>;

  GrpcClient(Loop& loop, const std::shared_ptr<grpc::Channel>& channel, const std::string& key)
      : loop_(loop), stub_(channel), authorization_("Bearer " + key) {}
  // Cancels the calls that are under way. Their callbacks still run, with an error.
  ~GrpcClient();

  template <typename Response>
  void Call(const std::string& path, const google::protobuf::Message& request, Duration timeout,
            Done<Response> done) {
    Send(path, request, timeout, [done = std::move(done)](absl::StatusOr<grpc::ByteBuffer> bytes) {
      if (!bytes.ok()) return done(bytes.status());
      if (const auto response = Decode<Response>(*bytes)) return done(response);
      done(absl::InternalError("the answer is malformed"));
    });
  }

 private:
  struct PendingRpc;

  void Send(const std::string& path, const google::protobuf::Message& request, Duration timeout,
            std::function<void(absl::StatusOr<grpc::ByteBuffer>)> done);

  Loop& loop_;
  grpc::GenericStub stub_;
  std::string authorization_;
  std::list<std::weak_ptr<PendingRpc>> pending_;
};

}  // namespace belfry
