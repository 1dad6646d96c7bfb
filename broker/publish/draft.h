#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "belfry/v1/bus.pb.h"
#include "belfry/v1/link.pb.h"
#include "belfry/v1/peer.pb.h"
#include "common/base/clock.h"
#include "common/base/ids.h"
#include "common/protocol/topic.h"

namespace belfry {

// Takes what became of a publication at each socket that it was for.
using DeliveryReport = std::function<void(const v1::PublishResponse&)>;

// A publication that has passed its checks and has not been sent.
struct Draft {
  // An event that the broker itself publishes.
  static Draft Own(Topic topic, std::string_view event, std::string json) {
    Draft draft;
    draft.topics.push_back(std::move(topic));
    draft.publication().set_event(std::string(event));
    draft.publication().set_body(std::move(json));
    return draft;
  }

  v1::Publication& publication() { return *item.mutable_publication(); }

  // Leaves one socket out.
  void Exclude(ConnectionId id) {
    publication().set_excluded_gateway(id.gateway);
    publication().set_excluded_connection(id.number);
  }

  // Without repeats. The publisher fills in the publication's own list, with those that have
  // subscribers. A draft without topics stands for its removal alone.
  std::vector<Topic> topics;
  v1::Down item;  // The publication, as it goes on a link.

  // Must be in force on every broker before this or any later event of its source goes out. An
  // authz_changed has one.
  std::optional<v1::Removal> removal;

  // If set, it is called once: when every gateway has answered, or else at the deadline or after
  // kAnswerTime, whichever comes first.
  DeliveryReport report;
  Time report_deadline = kNever;
};

}  // namespace belfry
