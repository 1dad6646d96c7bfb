#pragma once

#include <grpcpp/support/byte_buffer.h>
#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "google/protobuf/message.h"

namespace belfry {

// The link's protocol number, which both hellos carry.
inline constexpr uint32_t kLinkProtocol = 1;

// In the hello of a broker that has a database.
inline constexpr std::string_view kInboxFeature = "inbox";
// In the hello of a broker that has NATS, and of a gateway that can work with one.
inline constexpr std::string_view kJoinedFeature = "joined";

// How long anybody waits for the other end of a link to decide or confirm something.
inline constexpr std::chrono::seconds kAnswerTime{5};

// Both ends of a link send something this often.
inline constexpr std::chrono::milliseconds kLinkBeat{200};
// Either end gives a link up after hearing nothing for this long.
inline constexpr std::chrono::seconds kLinkSilence{10};

// How far a DPoP proof's iat may be behind, and ahead of, a gateway's clock.
inline constexpr std::chrono::seconds kProofMaxAge{60};
inline constexpr std::chrono::seconds kProofMaxLead{30};

// Parses a message of `prototype`'s type onto an arena that the result owns. Null if it is
// malformed, which includes a string field that is not UTF-8.
std::shared_ptr<const google::protobuf::Message> Decode(const google::protobuf::Message& prototype,
                                                        grpc::ByteBuffer& bytes);

template <typename Message>
std::shared_ptr<const Message> Decode(grpc::ByteBuffer& bytes) {
  return std::static_pointer_cast<const Message>(Decode(Message::default_instance(), bytes));
}

// Where a field is wrong, in the form that every error about a request has.
absl::Status InvalidField(std::string_view field, std::string_view problem);
absl::Status InvalidField(std::string_view field, const absl::Status& cause);

// Takes the bytes over without a copy.
grpc::ByteBuffer ToBuffer(std::string bytes);

}  // namespace belfry
