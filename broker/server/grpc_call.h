#pragma once

#include <grpcpp/server_context.h>
#include <grpcpp/support/async_stream.h>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "broker/server/call_policy.h"
#include "broker/server/requests/encoded_request.h"
#include "common/base/clock.h"
#include "common/rpc/loop.h"
#include "common/runtime/busy.h"

namespace belfry {

inline absl::Status Stopping() {
  return absl::UnavailableError("the broker is stopping; call again");
}

// The server's end of one gRPC call, of any shape. It belongs to the loop, and lives while an
// operation on it is under way. At most one read and one write may be under way at a time.
class GrpcCall : public std::enable_shared_from_this<GrpcCall> {
 public:
  struct Received {
    std::shared_ptr<const google::protobuf::Message> message;  // Null after the client's last.
    size_t bytes = 0;
  };

  // Null after the client's last.
  using Encoded = absl::StatusOr<std::shared_ptr<const EncodedRequest>>;

  // A malformed message is an InvalidArgument.
  void Read(const google::protobuf::Message& prototype,
            std::function<void(const absl::StatusOr<Received>&)> done);
  // The same for a backend's message, which is checked and not decoded.
  void ReadEncoded(const google::protobuf::Descriptor& type,
                   std::function<void(const Encoded&)> done);
  // With `more`, the message may wait for the next, so that they share a packet.
  void Write(std::string message, Loop::Completion done, bool more = false);

  // These end the call. No write may be under way, except for Cancel.
  void Reply(std::string message);
  void Finish(const absl::Status& status);
  void Cancel() { context_.TryCancel(); }

  // True once the call is over, whichever side ended it.
  bool ended() const { return ended_; }
  // True once the server has ended it, or has begun to.
  bool finished() const { return finished_; }
  void OnEnd(std::function<void()> callback) { on_end_ = std::move(callback); }
  // For a stream, its key is kept up to date.
  CallAuth& auth() { return auth_; }
  Time deadline() const;
  std::string peer() const { return context_.peer(); }

 private:
  friend class GrpcServer;

  // Ends the call with `why`, after any write under way. Its handler's later operations do
  // nothing. A cancelled call would look like an internal error to some clients.
  void Interrupt(const absl::Status& why);
  void SendStatus(const absl::Status& status);
  std::string_view Header(std::string_view name) const;

  grpc::ServerContext context_;
  grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer> stream_{&context_};
  grpc::ByteBuffer incoming_;
  std::function<void()> on_end_;
  Busy::Token busy_;
  CallAuth auth_;
  absl::Status interruption_;
  bool ended_ = false;
  bool writing_ = false;
  bool written_ = false;
  bool finished_ = false;
};

}  // namespace belfry
