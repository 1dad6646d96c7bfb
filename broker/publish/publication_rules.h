#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/v1/bus.pb.h"
#include "belfry/v1/link.pb.h"
#include "broker/publish/draft.h"
#include "common/base/ids.h"
#include "common/protocol/topic.h"

namespace belfry {

// An authz_changed on a user's :authz topic takes topics from that user. Its body has one or both
// of these lists, and each item, after the list's prefix, is such a topic. The SQL function
// belfry.publish reads the same table.
struct EvictionList {
  std::string_view name;
  std::string_view topic_prefix;
};
inline constexpr std::string_view kEvictionEvent = "authz_changed";
inline constexpr std::array<EvictionList, 2> kEvictionLists{{
    {"affected_folders", "folder:"},
    {"affected_resources", ""},
}};

// Validates publications, and turns them into drafts. A failure is an InvalidArgument that names
// the field.
struct PublicationRules {
  static constexpr int kMaxTopics = 1000;
  static constexpr size_t kMaxNameBytes = 128;  // Of an event's name, and of its id.
  // The start of a client's event's name. It keeps every other name, those of presence among them,
  // for the server's side.
  static constexpr std::string_view kClientPrefix = "client-";
  // Of the body of a client's event that skips the moderator.
  static constexpr size_t kMaxUnreviewedBytes = 256;

  // For a backend's publication. It overwrites `draft`, whose memory is used again.
  absl::Status Check(const v1::PublishRequest& request, Draft& draft) const;

  // For a client's publication. Nothing but the body and the event's name comes from the client.
  absl::StatusOr<Draft> Check(const v1::Command::Publish& publish, const Topic& topic,
                              ConnectionId sender, const std::string& user) const;

  // Overwrites `parsed` with the topics in `names`, less repeats.
  absl::Status CheckTopics(const google::protobuf::RepeatedPtrField<std::string>& names,
                           std::vector<Topic>& parsed) const;

  TopicRules topics;
  size_t max_event_bytes = 0;
};

}  // namespace belfry
