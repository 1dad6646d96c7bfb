#include "common/protocol/topic.h"

#include <fmt/format.h>
#include <algorithm>
#include <array>
#include <optional>

#include "absl/strings/ascii.h"
#include "common/base/json.h"

namespace belfry {
namespace {

// A topic is `prefix:subject`, and a user's topic is `user:subject:suffix`.
struct TopicParts {
  std::string_view prefix;
  std::string_view subject;
  std::string_view suffix;
};

TopicParts Split(std::string_view text) {
  const size_t first = text.find(':');
  if (first == std::string_view::npos) return {.prefix = text};
  TopicParts parts{.prefix = text.substr(0, first), .subject = text.substr(first + 1)};
  // A user's id may hold colons itself.
  if (const size_t last = parts.subject.rfind(':');
      parts.prefix == "user" && last != std::string_view::npos) {
    parts.suffix = parts.subject.substr(last + 1);
    parts.subject = parts.subject.substr(0, last);
  }
  return parts;
}

bool IsName(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) {
    return absl::ascii_islower(c) || absl::ascii_isdigit(c) || c == '_' || c == '-';
  });
}

bool IsStatus(std::string_view text) { return text == "status"; }

bool IsConnectionId(std::string_view text) { return ConnectionId::Parse(text).has_value(); }

// What may stand between a topic's prefix and its suffix.
struct SubjectSyntax {
  bool (*accepts)(std::string_view subject);
  std::string_view pattern;
  std::string_view expected;
};

constexpr SubjectSyntax kUuid{IsUuid, kUuidPattern, "{uuid}"};
constexpr SubjectSyntax kUser{IsUserId, kUserIdPattern, "{id}:notifications or user:{id}:authz"};
constexpr SubjectSyntax kName{IsName, "[a-z0-9_-]+", "{name}, with a name of a-z, 0-9, _ and -"};
constexpr SubjectSyntax kStatus{IsStatus, "status", "status"};
constexpr SubjectSyntax kConnection{IsConnectionId, kConnectionIdPattern,
                                    "{id}, as rt.session gives it"};

struct TopicForm {
  std::string_view prefix;
  std::string_view suffix;
  TopicKind kind;
  SubjectSyntax subject;
};

constexpr auto kForms = std::to_array<TopicForm>({
    {"folder", "", TopicKind::kResource, kUuid},
    {"file", "", TopicKind::kResource, kUuid},
    {"drive", "", TopicKind::kResource, kUuid},
    {"calendar", "", TopicKind::kResource, kUuid},
    {"addressbook", "", TopicKind::kResource, kUuid},
    {"user", "notifications", TopicKind::kNotifications, kUser},
    {"user", "authz", TopicKind::kAuthz, kUser},
    {"job", "", TopicKind::kJob, kName},
    {"admin", "", TopicKind::kAdmin, kName},
    {"server", "", TopicKind::kServerStatus, kStatus},
    {"connection", "", TopicKind::kConnection, kConnection},
});

absl::Status Misshapen(std::string_view text, std::string_view prefix, std::string_view expected) {
  return absl::InvalidArgumentError(
      fmt::format("{} does not have the form {}:{}", Quoted(text), prefix, expected));
}

absl::Status NoSuchTopic(std::string_view text) {
  const auto* form = std::ranges::find(kForms, Split(text).prefix, &TopicForm::prefix);
  if (form != kForms.end()) return Misshapen(text, form->prefix, form->subject.expected);
  return absl::InvalidArgumentError(Quoted(text) +
                                    " is not a known kind of topic; NAMESPACES_FILE adds kinds");
}

absl::Status TooLong(size_t bytes, size_t limit) {
  return absl::OutOfRangeError(
      fmt::format("the topic has {} bytes and MAX_TOPIC_BYTES is {}", bytes, limit));
}

}  // namespace

Gate Topic::gate() const {
  switch (kind) {
    case TopicKind::kResource:
      return Gate::kResource;
    case TopicKind::kNotifications:
    case TopicKind::kAuthz:
      return Gate::kIdentity;
    case TopicKind::kJob:
    case TopicKind::kAdmin:
      return Gate::kAdmin;
    case TopicKind::kServerStatus:
      return Gate::kSignedIn;
    case TopicKind::kNamespaced:
      return space.gate;
    case TopicKind::kConnection:
      break;
  }
  return Gate::kNobody;
}

std::string_view Topic::subject() const { return Split(name).subject; }

bool Topic::automatic() const {
  return kind == TopicKind::kNotifications || kind == TopicKind::kAuthz ||
         kind == TopicKind::kConnection;
}

absl::Status TopicRules::AddNamespace(std::string_view name, const Namespace& space) {
  const auto invalid = [&](std::string_view why) {
    return absl::InvalidArgumentError(fmt::format("{} {}", Quoted(name), why));
  };
  if (!IsName(name)) return invalid("must be made of a-z, 0-9, _ and -");
  if (name.size() + 2 > max_bytes_) return invalid("leaves no room within MAX_TOPIC_BYTES");
  if (std::ranges::find(kForms, name, &TopicForm::prefix) != kForms.end())
    return invalid("is built in");
  if (!namespaces_.emplace(name, space).second) return invalid("is defined twice");
  return absl::OkStatus();
}

absl::StatusOr<Topic> TopicRules::Parse(std::string_view text) const {
  std::optional<Topic> topic;
  std::string name = CanonicalTopic(text);
  const TopicParts parts = Split(name);
  const auto* form = std::ranges::find_if(kForms, [&](const TopicForm& candidate) {
    return candidate.prefix == parts.prefix && candidate.suffix == parts.suffix;
  });
  if (form != kForms.end() && form->subject.accepts(parts.subject)) {
    topic = Topic{form->kind, std::move(name)};
  } else if (const auto found = namespaces_.find(parts.prefix); found != namespaces_.end()) {
    if (parts.subject.empty()) return Misshapen(text, found->first, "{text}");
    topic = Topic{TopicKind::kNamespaced, std::move(name), found->second};
  }
  // A low limit must not make the topics that every socket holds unreachable.
  if (text.size() > max_bytes_ && !(topic && topic->automatic())) {
    return TooLong(text.size(), max_bytes_);
  }
  if (!topic) return NoSuchTopic(text);
  return *std::move(topic);
}

bool TopicRules::SubscriptionsHoldUnder(const TopicRules& next) const {
  return std::ranges::all_of(namespaces_, [&](const auto& entry) {
    const auto found = next.namespaces_.find(entry.first);
    return found != next.namespaces_.end() && entry.second.SubscribesLike(found->second);
  });
}

absl::Status TopicRules::CheckStillRouted(const Topic& topic) const {
  if (topic.kind != TopicKind::kNamespaced) return absl::OkStatus();
  const auto found = namespaces_.find(Split(topic.name).prefix);
  if (found != namespaces_.end() && found->second.presence == topic.space.presence) {
    return absl::OkStatus();
  }
  return absl::UnavailableError(fmt::format(
      "the namespace of {} has been removed or changed; call again", Quoted(topic.name)));
}

std::string TopicRules::DescribeNamespaces() const {
  std::vector<std::string> parts;
  parts.reserve(namespaces_.size());
  for (const auto& [name, space] : namespaces_) {
    parts.push_back(fmt::format("{}:{}{:d}{:d}", name, static_cast<int>(space.gate),
                                space.client_publish, space.presence));
    std::string& part = parts.back();
    if (space.moderate) part += 'm';
    if (!space.events) continue;
    for (const std::string& event : space.events->transient) part += 't' + Quoted(event);
    if (!space.events->limits_clients) continue;
    part += 'c';
    for (const std::string& event : space.events->client) part += Quoted(event);
  }
  std::ranges::sort(parts);
  return fmt::format("{}", fmt::join(parts, " "));
}

std::vector<TopicRules::Pattern> TopicRules::Patterns() const {
  std::vector<Pattern> patterns;
  for (const auto& [prefix, suffix, kind, subject] : kForms) {
    const Topic sample{kind};
    const std::string tail = suffix.empty() ? "" : fmt::format(":{}", suffix);
    patterns.push_back(
        {std::string(prefix), fmt::format("^{}:{}{}$", prefix, subject.pattern, tail),
         sample.automatic() ? prefix.size() + 1 + kMaxUserIdBytes + tail.size() : max_bytes_,
         sample.gate()});
  }
  for (const auto& [name, space] : namespaces_) {
    patterns.push_back({name, fmt::format("^{}:.", name), max_bytes_, space.gate});
  }
  return patterns;
}

std::string CanonicalTopic(std::string_view text) {
  std::string name(text);
  if (const std::string_view subject = Split(text).subject; IsUuid(subject)) {
    std::ranges::transform(subject, name.begin() + (subject.data() - text.data()),
                           absl::ascii_tolower);
  }
  return name;
}

std::string NotificationsTopic(std::string_view user) {
  return fmt::format("user:{}:notifications", user);
}

std::string AuthzTopic(std::string_view user) { return fmt::format("user:{}:authz", user); }

std::string ConnectionTopic(ConnectionId id) { return "connection:" + id.ToString(); }

}  // namespace belfry
