#include "common/wire.h"

#include <grpcpp/support/proto_buffer_reader.h>

#include "common/json.h"
#include "google/protobuf/arena.h"
#include "google/protobuf/io/coded_stream.h"

namespace belfry {

namespace pb = google::protobuf;

std::shared_ptr<const pb::Message> Decode(const pb::Message& prototype, grpc::ByteBuffer& bytes) {
  // A Struct takes three messages for each level of JSON. There is room for twice the depth that
  // a body may have, so that one a little too deep is refused by name and spoils no batch.
  constexpr int kRecursionLimit = 2 * 3 * static_cast<int>(kMaxJsonDepth);
  pb::ArenaOptions options;
  options.start_block_size = 1024;
  options.max_block_size = size_t{64} << 10;
  const auto arena = std::make_shared<pb::Arena>(options);
  pb::Message* message = prototype.New(arena.get());
  grpc::ProtoBufferReader reader(&bytes);
  pb::io::CodedInputStream input(&reader);
  input.SetRecursionLimit(kRecursionLimit);
  if (!reader.status().ok() || !message->ParseFromCodedStream(&input) ||
      !input.ConsumedEntireMessage()) {
    return nullptr;
  }
  return {arena, message};
}

grpc::ByteBuffer ToBuffer(std::string bytes) {
  auto* owner = new std::string(std::move(bytes));
  const grpc::Slice slice(
      owner->data(), owner->size(), [](void* held) { delete static_cast<std::string*>(held); },
      owner);
  return {&slice, 1};
}

}  // namespace belfry
