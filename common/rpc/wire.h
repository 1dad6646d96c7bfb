#pragma once

#include <grpcpp/support/byte_buffer.h>
#include <memory>
#include <string>
#include <string_view>

#include "common/base/json.h"
#include "google/protobuf/message.h"

namespace belfry {

// How deeply messages may nest. A Struct takes three messages for each level of JSON. The limit is
// twice the depth that a body may have, so that a body which is a little too deep still parses, and
// is refused with its own error instead of failing its whole batch.
inline constexpr int kMaxMessageDepth = 2 * 3 * static_cast<int>(kMaxJsonDepth);

// Parses a message of `prototype`'s type onto an arena that the result owns. Returns null if the
// bytes are malformed, which includes a string field that is not UTF-8.
std::shared_ptr<const google::protobuf::Message> Decode(const google::protobuf::Message& prototype,
                                                        grpc::ByteBuffer& bytes);

std::shared_ptr<const google::protobuf::Message> Decode(const google::protobuf::Message& prototype,
                                                        std::string_view bytes);

template <typename Message>
std::shared_ptr<const Message> Decode(grpc::ByteBuffer& bytes) {
  return std::static_pointer_cast<const Message>(Decode(Message::default_instance(), bytes));
}

// Parses `bytes` into `message`, reusing its memory. Returns false if the bytes are malformed.
bool DecodeInto(std::string_view bytes, google::protobuf::Message& message);

// Returns whether `text` is valid UTF-8, as a Protobuf string field must be.
bool IsUtf8(std::string_view text);

// Returns a copy of the buffer's bytes.
std::string FromBuffer(grpc::ByteBuffer& bytes);

// Returns a buffer that owns `bytes`, without copying them.
grpc::ByteBuffer ToBuffer(std::string bytes);

}  // namespace belfry
