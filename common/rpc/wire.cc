#include "common/rpc/wire.h"

#include <grpcpp/support/proto_buffer_reader.h>
#include <simdjson.h>
#include <algorithm>

#include "google/protobuf/arena.h"
#include "google/protobuf/io/coded_stream.h"

namespace belfry {
namespace {

namespace pb = google::protobuf;

std::shared_ptr<pb::Message> NewOnArena(const pb::Message& prototype) {
  pb::ArenaOptions options;
  options.start_block_size = 1024;
  options.max_block_size = size_t{64} << 10;
  const auto arena = std::make_shared<pb::Arena>(options);
  return {arena, prototype.New(arena.get())};
}

bool Parse(pb::io::CodedInputStream& input, pb::Message& message) {
  input.SetRecursionLimit(kMaxMessageDepth);
  return message.ParseFromCodedStream(&input) && input.ConsumedEntireMessage();
}

}  // namespace

std::shared_ptr<const pb::Message> Decode(const pb::Message& prototype, grpc::ByteBuffer& bytes) {
  std::shared_ptr<pb::Message> message = NewOnArena(prototype);
  grpc::ProtoBufferReader reader(&bytes);
  pb::io::CodedInputStream input(&reader);
  if (!reader.status().ok() || !Parse(input, *message)) return nullptr;
  return message;
}

std::shared_ptr<const pb::Message> Decode(const pb::Message& prototype, std::string_view bytes) {
  std::shared_ptr<pb::Message> message = NewOnArena(prototype);
  if (!DecodeInto(bytes, *message)) return nullptr;
  return message;
}

bool DecodeInto(std::string_view bytes, pb::Message& message) {
  // This is quicker, but gives up at 100 levels.
  if (message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return true;
  pb::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(bytes.data()),
                                 static_cast<int>(bytes.size()));
  return Parse(input, message);
}

bool IsUtf8(std::string_view text) {
  // simdjson works in blocks of this size, and is slow to start on less.
  constexpr size_t kBlockBytes = 64;
  const auto ascii = [](unsigned char c) { return c < 0x80; };
  return (text.size() < kBlockBytes && std::ranges::all_of(text, ascii)) ||
         simdjson::validate_utf8(text);
}

std::string FromBuffer(grpc::ByteBuffer& bytes) {
  std::string copy;
  copy.reserve(bytes.Length());
  grpc::ProtoBufferReader reader(&bytes);
  const void* data = nullptr;
  for (int size = 0; reader.Next(&data, &size);) copy.append(static_cast<const char*>(data), size);
  return copy;
}

grpc::ByteBuffer ToBuffer(std::string bytes) {
  auto* owner = new std::string(std::move(bytes));
  const grpc::Slice slice(
      owner->data(), owner->size(), [](void* held) { delete static_cast<std::string*>(held); },
      owner);
  return {&slice, 1};
}

}  // namespace belfry
