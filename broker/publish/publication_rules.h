#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/v1/link.pb.h"
#include "common/protocol/topic.h"

namespace belfry {

// A publication that has passed its checks and has not been sent.
struct Draft {
  // An event that the broker itself publishes.
  static Draft Own(Topic topic, std::string_view event, std::string json);

  v1::Publication& publication() { return *item.mutable_publication(); }
  void Exclude(ConnectionId id);

  std::vector<Topic> topics;  // Without repeats. The publication's own list is filled in later.
  v1::Down item;
  std::vector<Topic> affected;  // What an authz_changed takes from the users of its :authz topics.
};

// What may be published. A failure is an InvalidArgument that names the field.
struct PublicationRules {
  static constexpr int kMaxTopics = 1000;
  static constexpr size_t kMaxNameBytes = 128;  // Of an event's name, and of its id.

  // A backend's publication. It replaces `draft`, whose memory is used again.
  absl::Status Check(const v1::PublishRequest& request, Draft& draft) const;

  // A client's. Nothing but the body and the event's name comes from the client.
  absl::StatusOr<Draft> Check(const v1::Command::Publish& publish, const Topic& topic,
                              ConnectionId sender, const std::string& user) const;

  absl::Status CheckTopics(const google::protobuf::RepeatedPtrField<std::string>& names,
                           std::vector<Topic>& parsed) const;

  TopicRules topics;
  size_t max_event_bytes = 0;
};

}  // namespace belfry
