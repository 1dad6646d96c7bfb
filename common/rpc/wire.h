#pragma once

#include <grpcpp/support/byte_buffer.h>
#include <memory>
#include <string>
#include <string_view>

#include "common/base/json.h"
#include "google/protobuf/message.h"

namespace belfry {

// A Struct takes three messages for each level of JSON. There is room for twice the depth that a
// body may have, so that one a little too deep is refused by name and spoils no batch.
inline constexpr int kMaxMessageDepth = 2 * 3 * static_cast<int>(kMaxJsonDepth);

// Parses a message of `prototype`'s type onto an arena that the result owns. Null if it is
// malformed, which includes a string field that is not UTF-8.
std::shared_ptr<const google::protobuf::Message> Decode(const google::protobuf::Message& prototype,
                                                        grpc::ByteBuffer& bytes);

std::shared_ptr<const google::protobuf::Message> Decode(const google::protobuf::Message& prototype,
                                                        std::string_view bytes);

template <typename Message>
std::shared_ptr<const Message> Decode(grpc::ByteBuffer& bytes) {
  return std::static_pointer_cast<const Message>(Decode(Message::default_instance(), bytes));
}

// Replaces `message`, whose memory is used again. False if `bytes` is malformed.
bool DecodeInto(std::string_view bytes, google::protobuf::Message& message);

// What Protobuf demands of a string field.
bool IsUtf8(std::string_view text);

// Copies the bytes out.
std::string FromBuffer(grpc::ByteBuffer& bytes);

// Takes the bytes over without a copy.
grpc::ByteBuffer ToBuffer(std::string bytes);

}  // namespace belfry
