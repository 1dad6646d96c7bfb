#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/v1/link.pb.h"
#include "broker/bus/downlinks.h"
#include "broker/bus/registry.h"
#include "common/topic.h"

namespace belfry {

// Checks a publication, encodes it once, and queues it for each gateway that has a subscriber.
class Publisher {
 public:
  static constexpr int kMaxTopics = 1000;
  static constexpr size_t kMaxNameBytes = 128;  // Of an event's name, and of its id.

  Publisher(const TopicRules& rules, size_t max_event_bytes, const Registry& registry,
            Downlinks& downlinks)
      : rules_(rules),
        max_event_bytes_(max_event_bytes),
        registry_(registry),
        downlinks_(downlinks) {}

  // Returns the pairs of socket and topic. A failure names the field, and nothing was sent.
  absl::StatusOr<uint32_t> Publish(const v1::PublishRequest& request);

 private:
  absl::Status CheckTopics(const v1::PublishRequest& request);
  absl::Status CheckBody(const v1::PublishRequest& request);
  absl::Status CheckJsonBody(std::string_view field, std::string_view json);
  uint32_t Route();

  const TopicRules& rules_;
  size_t max_event_bytes_;
  const Registry& registry_;
  Downlinks& downlinks_;

  // The publication in hand. Kept between calls only so that their memory is used again.
  std::vector<Topic> topics_;
  v1::Down item_;
  std::string encoded_;
  absl::flat_hash_map<uint64_t, uint32_t> deliveries_;  // By gateway.
};

}  // namespace belfry
