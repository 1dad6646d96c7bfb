#include "broker/server/requests/encoded_request.h"

#include <fmt/format.h>
#include <optional>
#include <utility>

#include "broker/server/requests/data_json.h"
#include "broker/server/requests/wire_reader.h"
#include "common/base/invalid_field.h"
#include "common/rpc/wire.h"

namespace belfry {
namespace {

namespace pb = google::protobuf;

// Finds what would make Protobuf's parser fail, and counts the fields.
struct Survey {
  bool Visit(const pb::Descriptor& type, std::string_view message, int depth) {
    if (depth > kMaxMessageDepth) return false;
    WireReader reader(message);
    while (const WireReader::Field* field = reader.Next()) {
      if (++fields > EncodedRequest::kMaxFields) return false;
      if (depth == 0) ++outer_fields;
      if (field->type != WireType::kBytes) continue;
      const pb::FieldDescriptor* known = type.FindFieldByNumber(field->number);
      if (known == nullptr) continue;
      if (known->type() == pb::FieldDescriptor::TYPE_STRING && !IsUtf8(field->bytes)) return false;
      if (known->type() != pb::FieldDescriptor::TYPE_MESSAGE) continue;
      if (IsDataField(*known)) {
        any_data = true;
      } else if (!Visit(*known->message_type(), field->bytes, depth + 1)) {
        return false;
      }
    }
    return !reader.broken();
  }

  int fields = 0;
  int outer_fields = 0;
  bool any_data = false;
};

// An item, taken apart. As in Protobuf's parser, the last of its bodies counts, and a `data` that
// comes twice is merged.
struct SplitItem {
  SplitItem(std::string_view item, const pb::Descriptor& type) {
    WireReader reader(item);
    while (const WireReader::Field* field = reader.Next()) {
      const pb::FieldDescriptor* known = type.FindFieldByNumber(field->number);
      const bool is_body = known != nullptr && known->real_containing_oneof() != nullptr &&
                           field->type == WireType::kBytes;
      if (is_body && IsDataField(*known)) {
        (data ? *data : data.emplace()) += field->bytes;
        continue;
      }
      if (is_body) data.reset();
      others += field->whole;
    }
  }

  std::optional<std::string> data;
  std::string others;
};

}  // namespace

bool IsDataField(const pb::FieldDescriptor& field) {
  if (field.name() != "data") return false;
  const std::string& owner = field.containing_type()->full_name();
  return owner == "belfry.v1.PublishRequest" || owner == "belfry.v1.NotifyRequest";
}

absl::StatusOr<std::shared_ptr<const EncodedRequest>> EncodedRequest::Check(
    const pb::Descriptor& type, std::string bytes, DataFormat format) {
  Survey survey;
  if (!survey.Visit(type, bytes, /*depth=*/0)) {
    return survey.fields > kMaxFields ? TooManyFields() : Malformed(type);
  }
  auto request = std::make_shared<EncodedRequest>();
  request->bytes_ = std::move(bytes);
  request->fields_ = survey.fields;
  request->outer_fields_ = survey.outer_fields;
  request->format_ = format;
  request->any_data_ = survey.any_data;
  return request;
}

absl::Status EncodedRequest::DecodeItem(std::string_view part, size_t max_body_bytes,
                                        pb::Message& item) const {
  if (!any_data_)
    return DecodeInto(part, item) ? absl::OkStatus() : Malformed(*item.GetDescriptor());
  const pb::Descriptor& type = *item.GetDescriptor();
  const SplitItem parts(part, type);
  if (!DecodeInto(parts.others, item)) return Malformed(type);
  if (!parts.data) return absl::OkStatus();
  absl::StatusOr<std::string> json =
      (format_ == DataFormat::kJson ? DataFromJson : DataFromStruct)(*parts.data, max_body_bytes);
  if (!json.ok()) return InvalidField("data", json.status());
  item.GetReflection()->SetString(&item, type.FindFieldByName("json"), *std::move(json));
  return absl::OkStatus();
}

bool EncodedRequest::HasData(std::string_view part, const pb::Descriptor& type) {
  return SplitItem(part, type).data.has_value();
}

absl::Status Malformed(const pb::Descriptor& type) {
  return absl::InvalidArgumentError(
      fmt::format("not a valid {}: a string field is not UTF-8, the message nests too deep, or "
                  "its encoding is broken",
                  type.full_name()));
}

absl::Status TooManyFields() {
  return absl::InvalidArgumentError(
      fmt::format("the request has over {} fields and list items; split it into several calls",
                  EncodedRequest::kMaxFields));
}

}  // namespace belfry
