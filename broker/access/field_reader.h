#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/base/clock.h"
#include "common/protocol/topic.h"

// The names in a request, checked and in their one spelling.

namespace belfry {

inline constexpr std::string_view kUserPrefix = "user:";
inline constexpr std::string_view kGroupPrefix = "group:";
inline constexpr std::string_view kTokenPrefix = "token:";

inline std::string UserSubject(std::string_view user) { return std::string(kUserPrefix) += user; }

// Reads a request's fields. The getters never fail. They record the first fault, as an
// InvalidArgument that names the field, so read everything and then check status().
class FieldReader {
 public:
  explicit FieldReader(const TopicRules& rules) : rules_(rules) {}

  std::string User(std::string_view field, std::string_view text);
  // A topic behind the `resource` gate.
  std::string Resource(std::string_view field, std::string_view text);
  std::string StoredResource(std::string_view field, std::string_view text) {
    return Text(field, Resource(field, text), kTopicBytesCeiling);
  }
  // A group's id, with or without its prefix. Returns it as a subject.
  std::string Group(std::string_view field, std::string_view text);
  std::string Subject(std::string_view field, std::string_view text,
                      std::initializer_list<std::string_view> prefixes);
  std::string Text(std::string_view field, std::string_view text, size_t max_bytes);
  absl::Time Moment(std::string_view field, const google::protobuf::Timestamp& timestamp);

  // These give an empty string for one.
  std::string OptionalUser(std::string_view field, std::string_view text) {
    return text.empty() ? "" : User(field, text);
  }
  std::string OptionalResource(std::string_view field, std::string_view text) {
    return text.empty() ? "" : Resource(field, text);
  }

  void Reject(std::string_view field, std::string_view problem);
  const absl::Status& status() const { return status_; }

 private:
  const TopicRules& rules_;
  absl::Status status_;
};

}  // namespace belfry
