#pragma once

#include <grpcpp/support/byte_buffer.h>
#include <memory>
#include <string>

#include "google/protobuf/message.h"

namespace belfry {

// Parses a message of `prototype`'s type onto an arena that the result owns. Null if it is
// malformed, which includes a string field that is not UTF-8.
std::shared_ptr<const google::protobuf::Message> Decode(const google::protobuf::Message& prototype,
                                                        grpc::ByteBuffer& bytes);

template <typename Message>
std::shared_ptr<const Message> Decode(grpc::ByteBuffer& bytes) {
  return std::static_pointer_cast<const Message>(Decode(Message::default_instance(), bytes));
}

// Takes the bytes over without a copy.
grpc::ByteBuffer ToBuffer(std::string bytes);

}  // namespace belfry
