#include "broker/publish/body.h"

#include <fmt/format.h>

#include "common/base/invalid_field.h"
#include "common/base/json.h"
#include "common/rpc/message_json.h"

namespace belfry {

namespace pb = google::protobuf;

absl::Status CheckBodySize(std::string_view field, std::string_view body, size_t limit) {
  if (body.size() <= limit) return absl::OkStatus();
  return InvalidField(
      field, fmt::format("the body has {} bytes and MAX_EVENT_BYTES is {}", body.size(), limit));
}

absl::Status CheckJsonBody(std::string_view field, std::string_view json, size_t limit) {
  if (absl::Status status = CheckBodySize(field, json, limit); !status.ok()) return status;
  const absl::Status status = CheckJson(json);
  return status.ok() ? status : InvalidField(field, status);
}

absl::StatusOr<std::string> MessageBody(std::string_view field, const pb::Message& body,
                                        size_t limit) {
  absl::StatusOr<std::string> json = ToJson(body, Unset::kNull);
  if (!json.ok()) return InvalidField(field, json.status());
  if (absl::Status status = CheckJsonBody(field, *json, limit); !status.ok()) return status;
  return json;
}

absl::StatusOr<std::string> KnownBody(const pb::Message& known, size_t limit,
                                      std::string_view name_field, std::string& name) {
  const pb::Reflection& reflection = *known.GetReflection();
  const pb::FieldDescriptor* entry =
      reflection.GetOneofFieldDescriptor(known, known.GetDescriptor()->oneof_decl(0));
  if (entry == nullptr) {
    return InvalidField("known", fmt::format("holds no {} that this broker knows", name_field));
  }
  if (!name.empty() && name != entry->name()) {
    return InvalidField(name_field, fmt::format("must be empty or {}, as known is", entry->name()));
  }
  name = entry->name();
  return MessageBody("known", reflection.GetMessage(known, entry), limit);
}

}  // namespace belfry
