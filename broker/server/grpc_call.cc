#include "broker/server/grpc_call.h"

#include "common/rpc/wire.h"

namespace belfry {

void GrpcCall::Read(const google::protobuf::Message& prototype,
                    std::function<void(const absl::StatusOr<Received>&)> done) {
  if (finished_) return;
  auto on_read = [this, self = shared_from_this(), &prototype, done = std::move(done)](bool ok) {
    if (!ok) return done(Received{});
    const Received received{Decode(prototype, incoming_), incoming_.Length()};
    incoming_.Clear();
    if (received.message) return done(received);
    done(Malformed(*prototype.GetDescriptor()));
  };
  stream_.Read(&incoming_, Loop::Tag(std::move(on_read)));
}

void GrpcCall::ReadEncoded(const google::protobuf::Descriptor& type,
                           std::function<void(const Encoded&)> done) {
  if (finished_) return;
  auto on_read = [this, self = shared_from_this(), &type, done = std::move(done)](bool ok) {
    if (!ok) return done(nullptr);
    std::string bytes = FromBuffer(incoming_);
    incoming_.Clear();
    done(EncodedRequest::Check(type, std::move(bytes), EncodedRequest::DataFormat::kStruct));
  };
  stream_.Read(&incoming_, Loop::Tag(std::move(on_read)));
}

void GrpcCall::Write(std::string message, Loop::Completion done, bool more) {
  if (finished_) return;
  writing_ = true;
  // The first carries the headers, and would never complete if it waited.
  if (!std::exchange(written_, true)) more = false;
  stream_.Write(ToBuffer(std::move(message)),
                more ? grpc::WriteOptions().set_buffer_hint() : grpc::WriteOptions(),
                Loop::Tag([this, self = shared_from_this(), done = std::move(done)](bool ok) {
                  writing_ = false;
                  finished_ ? SendStatus(interruption_) : done(ok);
                }));
}

void GrpcCall::Reply(std::string message) {
  if (std::exchange(finished_, true)) return;
  stream_.WriteAndFinish(ToBuffer(std::move(message)), {}, grpc::Status::OK,
                         Loop::Tag([self = shared_from_this()](bool) {}));
}

Time GrpcCall::deadline() const {
  return Now::Read().SteadyAt(absl::FromChrono(context_.deadline()));
}

void GrpcCall::Finish(const absl::Status& status) {
  if (!std::exchange(finished_, true)) SendStatus(status);
}

void GrpcCall::Interrupt(const absl::Status& why) {
  if (std::exchange(finished_, true)) return;
  interruption_ = why;
  if (!writing_) SendStatus(why);
}

void GrpcCall::SendStatus(const absl::Status& status) {
  stream_.Finish({static_cast<grpc::StatusCode>(status.code()), std::string(status.message())},
                 Loop::Tag([self = shared_from_this()](bool) {}));
}

std::string_view GrpcCall::Header(std::string_view name) const {
  const auto found = context_.client_metadata().find({name.data(), name.size()});
  if (found == context_.client_metadata().end()) return {};
  return {found->second.data(), found->second.size()};
}

}  // namespace belfry
