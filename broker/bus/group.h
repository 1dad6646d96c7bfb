#pragma once

#include <cstdint>
#include <memory>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "belfry/v1/link.pb.h"
#include "broker/access/gates.h"
#include "broker/bus/downlinks.h"
#include "broker/bus/draft.h"
#include "broker/bus/membership.h"
#include "broker/bus/publisher.h"

namespace belfry {

// The commands of one WebSocket message, with what their gates have said.
struct Group {
  struct Step {
    const v1::Command& command;  // In `commands`.
    absl::StatusOr<Topic> topic;
    v1::Refusal verdict = kAllowed;
  };

  std::shared_ptr<const v1::Commands> commands;
  absl::InlinedVector<Step, 1> steps;
};

// Carries a group out. Its results are queued on the link in the same step that changes the
// registry, and ahead of the events that it causes. So a gateway sees replies and publications in
// the order in which they were decided, and no event precedes its topic's acknowledgement.
class GroupRunner {
 public:
  GroupRunner(const PublicationRules& rules, const Registry& registry, Membership& membership,
              Publisher& publisher, Downlinks& downlinks)
      : rules_(rules),
        registry_(registry),
        membership_(membership),
        publisher_(publisher),
        downlinks_(downlinks) {}

  // `id` must be open.
  void Run(ConnectionId id, const Group& group);

 private:
  v1::Refusal Subscribe(ConnectionId id, const Group& group, const Group::Step& step);
  v1::Refusal Publish(ConnectionId id, const Group& group, const Group::Step& step,
                      v1::Result& result);
  v1::Refusal Members(ConnectionId id, const Group::Step& step, v1::Result& result);

  const PublicationRules& rules_;
  const Registry& registry_;
  Membership& membership_;
  Publisher& publisher_;
  Downlinks& downlinks_;
  size_t members_listed_ = 0;  // In the group in hand.
};

}  // namespace belfry
