#pragma once

#include <google/protobuf/timestamp.pb.h>
#include <initializer_list>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "common/protocol/topic.h"

namespace belfry {

// A subject is whom a grant is for: one of these prefixes, and an id.
inline constexpr std::string_view kUserPrefix = "user:";
inline constexpr std::string_view kGroupPrefix = "group:";
inline constexpr std::string_view kTokenPrefix = "token:";

inline std::string UserSubject(std::string_view user) { return std::string(kUserPrefix) += user; }

// Checks a request's fields, and returns each in its canonical spelling. The getters never fail.
// They record the first fault, as an InvalidArgument that names the field, so read everything and
// then check status().
class FieldReader {
 public:
  std::string User(std::string_view field, std::string_view text);
  // Accepts an empty string.
  std::string OptionalUser(std::string_view field, std::string_view text) {
    return text.empty() ? "" : User(field, text);
  }
  std::string Tenant(std::string_view field, std::string_view text);
  // Accepts an empty string.
  std::string OptionalSession(std::string_view field, std::string_view text);
  // Takes a group's id, with or without its prefix, and returns it as a subject.
  std::string Group(std::string_view field, std::string_view text);
  std::string Subject(std::string_view field, std::string_view text,
                      std::initializer_list<std::string_view> prefixes);
  // Any text that PostgreSQL can store.
  std::string Text(std::string_view field, std::string_view text, size_t max_bytes);
  absl::Time Moment(std::string_view field, const google::protobuf::Timestamp& timestamp);

  void Reject(std::string_view field, std::string_view problem);
  const absl::Status& status() const { return status_; }

 private:
  absl::Status status_;
};

// Also reads resources, which are the topics behind the `resource` gate.
class ResourceFieldReader : public FieldReader {
 public:
  explicit ResourceFieldReader(const TopicRules& rules) : rules_(rules) {}

  std::string Resource(std::string_view field, std::string_view text);
  // Accepts an empty string.
  std::string OptionalResource(std::string_view field, std::string_view text) {
    return text.empty() ? "" : Resource(field, text);
  }
  // For a resource that goes into the database.
  std::string StoredResource(std::string_view field, std::string_view text) {
    return Text(field, Resource(field, text), kTopicBytesCeiling);
  }

 private:
  const TopicRules& rules_;
};

}  // namespace belfry
