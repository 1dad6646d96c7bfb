#pragma once

#include <grpcpp/support/byte_buffer.h>
#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

#include "google/protobuf/message.h"

namespace belfry {

// The link's protocol number, which both hellos carry.
inline constexpr uint32_t kLinkProtocol = 1;

// Either end gives a link up after hearing nothing for this long.
inline constexpr std::chrono::seconds kLinkSilence{10};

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
