#include "broker/access/field_reader.h"

#include <fmt/format.h>

#include "common/base/clock.h"
#include "common/base/invalid_field.h"
#include "common/base/json.h"

namespace belfry {

std::string FieldReader::User(std::string_view field, std::string_view text) {
  if (!IsUserId(text)) Reject(field, fmt::format("must be {}", kUserIdRule));
  return CanonicalId(text);
}

std::string FieldReader::Tenant(std::string_view field, std::string_view text) {
  if (!IsTenantId(text)) Reject(field, fmt::format("must be {}", kTenantIdRule));
  return CanonicalId(text);
}

std::string FieldReader::OptionalSession(std::string_view field, std::string_view text) {
  if (!text.empty() && !IsSessionId(text)) Reject(field, fmt::format("must be {}", kSessionIdRule));
  return CanonicalId(text);
}

std::string ResourceFieldReader::Resource(std::string_view field, std::string_view text) {
  const absl::StatusOr<Topic> topic = rules_.Parse(text);
  if (!topic.ok()) {
    Reject(field, Std(topic.status().message()));
  } else if (topic->gate() != Gate::kResource) {
    Reject(field, Quoted(text) + " is not behind the resource gate");
  }
  return CanonicalTopic(text);
}

std::string FieldReader::Group(std::string_view field, std::string_view text) {
  if (text.starts_with(kGroupPrefix)) return Subject(field, text, {kGroupPrefix});
  return std::string(kGroupPrefix) + User(field, text);
}

std::string FieldReader::Subject(std::string_view field, std::string_view text,
                                 std::initializer_list<std::string_view> prefixes) {
  for (const std::string_view prefix : prefixes) {
    if (text.starts_with(prefix) && IsUserId(text.substr(prefix.size()))) {
      return std::string(prefix) + CanonicalId(text.substr(prefix.size()));
    }
  }
  Reject(field,
         fmt::format("must be {}ID, with an ID of {}", fmt::join(prefixes, "ID or "), kUserIdRule));
  return {};
}

std::string FieldReader::Text(std::string_view field, std::string_view text, size_t max_bytes) {
  if (text.size() > max_bytes) Reject(field, fmt::format("may have {} bytes at most", max_bytes));
  if (text.find('\0') != std::string_view::npos) {
    Reject(field, "has the character U+0000 (NUL), which PostgreSQL cannot store");
  }
  return std::string(text);
}

absl::Time FieldReader::Moment(std::string_view field,
                               const google::protobuf::Timestamp& timestamp) {
  const absl::Time moment = FromTimestamp(timestamp);
  if (ToTimestamp(moment).seconds() != timestamp.seconds()) {
    Reject(field, "is not a time in the years 1 to 9999; its unit is seconds");
  }
  return moment;
}

void FieldReader::Reject(std::string_view field, std::string_view problem) {
  status_.Update(InvalidField(field, problem));
}

}  // namespace belfry
