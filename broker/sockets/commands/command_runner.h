#pragma once

#include <cstdint>
#include <memory>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "belfry/v1/link.pb.h"
#include "broker/publish/publication_rules.h"
#include "broker/sockets/refresher.h"

namespace belfry {

// The commands of one WebSocket message.
struct Group {
  struct Step {
    const v1::Command* command;  // In `commands`.
    absl::StatusOr<Topic> topic;
    // If its gate needs one. It is read when the step runs, so a change until then counts.
    Permits::Handle permit;
    bool undecided = false;           // Its gate gave no answer, or gave it too late.
    bool ticket_unreachable = false;  // The broker that has it gave no answer.
    bool rate_limited = false;        // Its user has too many commands waiting.
  };

  std::shared_ptr<const v1::Commands> commands;
  absl::InlinedVector<Step, 1> steps;
  std::vector<Replicator::Hold> holds;  // On the topics and tickets that it needs.
};

// Carries a group out. Its results are queued on the link in the same step that changes the
// registry, and ahead of the events that it causes. So a gateway sees replies and publications in
// the order in which they were decided, and no event precedes its topic's acknowledgement.
class GroupRunner {
 public:
  struct Parts {
    const PublicationRules& rules;
    const Registry& registry;
    Membership& membership;
    Evictor& evictor;
    Refresher& refresher;
    Publisher& publisher;
    Downlinks& downlinks;
  };

  explicit GroupRunner(const Parts& parts) : parts_(parts) {}

  // `id` must be open.
  void Run(ConnectionId id, const Group& group);

  // What the gate says now to a step that subscribes.
  Verdict AskGate(ConnectionId id, const Group::Step& step) const;

 private:
  Verdict RunStep(ConnectionId id, const Group& group, const Group::Step& step, v1::Result& result);
  Verdict Subscribe(ConnectionId id, const Group& group, const Group::Step& step);
  Verdict Publish(ConnectionId id, const Group& group, const Group::Step& step, v1::Result& result);
  Verdict Members(ConnectionId id, const Group::Step& step, v1::Result& result);
  void Refuse(ConnectionId id, const Group::Step& step, Verdict verdict, v1::Result& result);

  Parts parts_;
  size_t members_listed_ = 0;  // In the group in hand.
  Audit refused_{"refused"};
};

}  // namespace belfry
