#include "broker/bus/publisher.h"

#include <fmt/format.h>

#include "broker/bus/message_json.h"
#include "common/json.h"

namespace belfry {
namespace {

absl::Status Invalid(std::string_view field, std::string_view problem) {
  return absl::InvalidArgumentError(fmt::format("{}: {}", field, problem));
}

}  // namespace

absl::StatusOr<uint32_t> Publisher::Publish(const v1::PublishRequest& request) {
  v1::Publication& publication = *item_.mutable_publication();
  publication.Clear();
  if (absl::Status status = CheckTopics(request); !status.ok()) return status;
  if (request.event().empty() || request.event().size() > kMaxNameBytes) {
    return Invalid("event", fmt::format("must have 1 to {} bytes", kMaxNameBytes));
  }
  if (request.id().size() > kMaxNameBytes) {
    return Invalid("id", fmt::format("may have {} bytes at most", kMaxNameBytes));
  }
  if (absl::Status status = CheckBody(request); !status.ok()) return status;
  publication.set_event(request.event());
  publication.set_id(request.id());
  return Route();
}

absl::Status Publisher::CheckTopics(const v1::PublishRequest& request) {
  if (request.topics().empty() || request.topics_size() > kMaxTopics) {
    return Invalid("topics", fmt::format("must have 1 to {} topics", kMaxTopics));
  }
  topics_.clear();
  StringSet seen;
  for (int i = 0; i < request.topics_size(); ++i) {
    absl::StatusOr<Topic> topic = rules_.Parse(request.topics(i));
    if (!topic.ok()) return Invalid(fmt::format("topics[{}]", i), Std(topic.status().message()));
    if (request.topics_size() == 1 || seen.insert(topic->name).second) {
      topics_.push_back(*std::move(topic));
    }
  }
  return absl::OkStatus();
}

absl::Status Publisher::CheckBody(const v1::PublishRequest& request) {
  switch (request.body_case()) {
    case v1::PublishRequest::kJson:
      return CheckJsonBody("json", request.json());
    case v1::PublishRequest::kData: {
      const absl::StatusOr<std::string> json = ToJson(request.data());
      if (!json.ok()) return Invalid("data", Std(json.status().message()));
      return CheckJsonBody("data", *json);
    }
    case v1::PublishRequest::BODY_NOT_SET:
      break;
  }
  return CheckJsonBody("body", "{}");
}

absl::Status Publisher::CheckJsonBody(std::string_view field, std::string_view json) {
  if (json.size() > max_event_bytes_) {
    return Invalid(field, fmt::format("the body has {} bytes and MAX_EVENT_BYTES is {}",
                                      json.size(), max_event_bytes_));
  }
  if (const absl::Status status = CheckJson(json); !status.ok()) {
    return Invalid(field, Std(status.message()));
  }
  item_.mutable_publication()->mutable_body()->assign(json);
  return absl::OkStatus();
}

uint32_t Publisher::Route() {
  deliveries_.clear();
  uint32_t subscribers = 0;
  for (const Topic& topic : topics_) {
    Registry::Share one{};
    std::span<const Registry::Share> shares;
    if (topic.kind == TopicKind::kConnection) {
      const ConnectionId id = ConnectionId::Parse(topic.subject()).value_or(ConnectionId{});
      one = {id.gateway, 1};
      if (registry_.Find(id) != nullptr) shares = {&one, 1};
    } else {
      shares = topic.automatic() ? registry_.SocketsOf(topic.subject())
                                 : registry_.Subscribers(topic.name);
    }
    // Sockets hold their :authz topic, but its events stop here.
    const bool forwarded = topic.kind != TopicKind::kAuthz && !shares.empty();
    if (forwarded) item_.mutable_publication()->add_topics(topic.name);
    for (const auto [gateway, sockets] : shares) {
      subscribers += sockets;
      if (forwarded) deliveries_[gateway] += sockets;
    }
  }
  if (!deliveries_.empty()) ItemQueue::Encode(item_, encoded_);
  for (const auto& [gateway, count] : deliveries_) downlinks_.Send(gateway, encoded_, count);
  return subscribers;
}

}  // namespace belfry
