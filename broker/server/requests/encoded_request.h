#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/message.h"

namespace belfry {

// Whether `field` is the Struct `data` of a PublishRequest or a NotifyRequest.
bool IsDataField(const google::protobuf::FieldDescriptor& field);

// A backend's request in Protobuf's encoding. Decoded, it could take fifty times the memory, so
// publications and notifications wait in this form and are decoded one at a time.
class EncodedRequest {
 public:
  // What the `data` fields hold: a Struct as gRPC sends it, or the JSON text that came over HTTP.
  enum class DataFormat : uint8_t { kStruct, kJson };

  // Each item of a list counts, and nothing inside `data` does.
  static constexpr int kMaxFields = 500'000;
  // About what gRPC holds for a call besides its request.
  static constexpr size_t kBytesPerCall = 8 << 10;

  // Fails with InvalidArgument unless `bytes` is a `type` of at most kMaxFields fields. It does not
  // look inside `data`.
  static absl::StatusOr<std::shared_ptr<const EncodedRequest>> Check(
      const google::protobuf::Descriptor& type, std::string bytes, DataFormat format);

  std::string_view bytes() const { return bytes_; }
  size_t fields() const { return fields_; }
  // Those at the top level, which for a batch are its items.
  size_t outer_fields() const { return outer_fields_; }

  // Replaces `item`, a PublishRequest or a NotifyRequest, with `part`, which is bytes() or one item
  // of a batch in it. A `data` becomes the item's `json`, of at most `max_body_bytes`. A failure is
  // an InvalidArgument.
  absl::Status DecodeItem(std::string_view part, size_t max_body_bytes,
                          google::protobuf::Message& item) const;

  // Whether the body of `part`, an item of this `type`, was sent as `data`.
  static bool HasData(std::string_view part, const google::protobuf::Descriptor& type);

 private:
  std::string bytes_;
  size_t fields_ = 0;
  size_t outer_fields_ = 0;
  DataFormat format_ = DataFormat::kStruct;
  bool any_data_ = false;
};

// The error for a request that Protobuf cannot parse.
absl::Status Malformed(const google::protobuf::Descriptor& type);
// The error for one that exceeds kMaxFields.
absl::Status TooManyFields();

}  // namespace belfry
