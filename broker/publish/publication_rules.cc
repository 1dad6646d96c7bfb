#include "broker/publish/publication_rules.h"

#include <fmt/format.h>
#include <algorithm>
#include <boost/json/parse.hpp>
#include <optional>
#include <utility>

#include "broker/publish/body.h"
#include "broker/sockets/registry/listing.h"
#include "common/base/invalid_field.h"
#include "common/base/json.h"

namespace belfry {
namespace {

namespace json = boost::json;
namespace pb = google::protobuf;

// Fills in the body of `publication`, whose `binary` is set already.
absl::Status SetBody(std::string_view field, std::string_view body, size_t limit,
                     v1::Publication& publication) {
  absl::Status status = (publication.binary() ? CheckBodySize : CheckJsonBody)(field, body, limit);
  if (status.ok()) publication.mutable_body()->assign(body);
  return status;
}

absl::Status SetBody(const v1::PublishRequest& request, size_t limit,
                     v1::Publication& publication) {
  const auto take = [&](absl::StatusOr<std::string> json) {
    if (!json.ok()) return json.status();
    publication.set_body(*std::move(json));
    return absl::OkStatus();
  };
  switch (request.body_case()) {
    case v1::PublishRequest::kJson:
      return SetBody("json", request.json(), limit, publication);
    case v1::PublishRequest::kData:
      return take(MessageBody("data", request.data(), limit));
    case v1::PublishRequest::kBinary:
      publication.set_binary(true);
      return SetBody("binary", request.binary(), limit, publication);
    case v1::PublishRequest::kKnown:
      return take(KnownBody(request.known(), limit, "event", *publication.mutable_event()));
    case v1::PublishRequest::BODY_NOT_SET:
      break;
  }
  return SetBody("body", "{}", limit, publication);
}

absl::Status CheckNames(const v1::Publication& publication) {
  constexpr size_t kMax = PublicationRules::kMaxNameBytes;
  if ((publication.event().empty() && !publication.binary()) || publication.event().size() > kMax) {
    return InvalidField("event", fmt::format("must have 1 to {} bytes", kMax));
  }
  if (publication.id().size() > kMax) {
    return InvalidField("id", fmt::format("may have {} bytes at most", kMax));
  }
  return absl::OkStatus();
}

// Adds the topics that an authz_changed names. A mistake is refused, since it would otherwise leave
// somebody subscribed in silence.
absl::Status ReadEvictedTopics(std::string_view body, const TopicRules& rules,
                               v1::Removal::Evicted& evicted) {
  json::parse_options options;
  options.max_depth = kMaxJsonDepth;
  json::error_code error;
  const json::value parsed = json::parse(body, error, {}, options);
  const json::object* object = parsed.if_object();
  const auto present = [&](const EvictionList& list) { return object->contains(list.name); };
  if (object == nullptr || !(object->empty() || std::ranges::any_of(kEvictionLists, present))) {
    return InvalidField(kEvictionEvent, fmt::format("must have {} or {}", kEvictionLists[0].name,
                                                    kEvictionLists[1].name));
  }
  for (const auto& [field, prefix] : kEvictionLists) {
    const json::value* list = object->if_contains(field);
    if (list == nullptr || list->is_null()) continue;
    if (!list->is_array() || !std::ranges::all_of(list->get_array(), &json::value::is_string)) {
      return InvalidField(field, "must be a list of strings");
    }
    for (size_t i = 0; const json::value& name : list->get_array()) {
      absl::StatusOr<Topic> topic =
          rules.Parse(std::string(prefix) + std::string(name.get_string()));
      if (!topic.ok()) return InvalidField(fmt::format("{}[{}]", field, i), topic.status());
      evicted.add_topics(std::move(topic->name));
      ++i;
    }
  }
  return absl::OkStatus();
}

// Gives an authz_changed its removal, if it is for any user and names any topic.
absl::Status SetRemoval(Draft& draft, const TopicRules& rules) {
  v1::Removal removal;
  v1::Removal::Evicted& evicted = *removal.mutable_evicted();
  for (const Topic& topic : draft.topics) {
    if (topic.kind == TopicKind::kAuthz) evicted.add_users(std::string(topic.subject()));
  }
  if (evicted.users().empty()) return absl::OkStatus();
  absl::Status status = ReadEvictedTopics(draft.publication().body(), rules, evicted);
  if (!evicted.topics().empty()) draft.removal = std::move(removal);
  return status;
}

}  // namespace

absl::Status PublicationRules::Check(const v1::PublishRequest& request, Draft& draft) const {
  v1::Publication& publication = draft.publication();
  publication.Clear();
  publication.set_event(request.event());
  publication.set_id(request.id());
  if (!request.exclude_connection().empty()) {
    const std::optional<ConnectionId> id = ConnectionId::Parse(request.exclude_connection());
    if (!id) return InvalidField("exclude_connection", kNotAConnectionId);
    draft.Exclude(*id);
  }
  absl::Status status = CheckTopics(request.topics(), draft.topics);
  if (status.ok()) status = SetBody(request, max_event_bytes, publication);
  if (status.ok()) status = CheckNames(publication);
  draft.removal.reset();
  if (status.ok() && publication.event() == kEvictionEvent) status = SetRemoval(draft, topics);
  return status;
}

absl::StatusOr<Draft> PublicationRules::Check(const v1::Command::Publish& publish,
                                              const Topic& topic, ConnectionId sender,
                                              const std::string& user) const {
  if (!publish.binary() && !publish.event().starts_with(kClientPrefix)) {
    return InvalidField("event", "must start with client-");
  }
  Draft draft{{topic}};
  v1::Publication& publication = draft.publication();
  publication.set_event(publish.event());
  publication.set_binary(publish.binary());
  *publication.mutable_sender() = MemberOf(sender, user);
  if (publish.exclude_self()) draft.Exclude(sender);
  absl::Status status = SetBody("data", publish.body(), max_event_bytes, publication);
  if (status.ok()) status = CheckNames(publication);
  if (!status.ok()) return status;
  return draft;
}

absl::Status PublicationRules::CheckTopics(const pb::RepeatedPtrField<std::string>& names,
                                           std::vector<Topic>& parsed) const {
  if (names.empty() || names.size() > kMaxTopics) {
    return InvalidField("topics", fmt::format("must have 1 to {} topics", kMaxTopics));
  }
  parsed.clear();
  StringSet seen;
  for (int i = 0; i < names.size(); ++i) {
    absl::StatusOr<Topic> topic = topics.Parse(names[i]);
    if (!topic.ok()) return InvalidField(fmt::format("topics[{}]", i), topic.status());
    if (names.size() == 1 || seen.insert(topic->name).second) parsed.push_back(*std::move(topic));
  }
  return absl::OkStatus();
}

}  // namespace belfry
