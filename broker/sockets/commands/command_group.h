#pragma once

#include <memory>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "belfry/v1/link.pb.h"
#include "broker/access/permits.h"
#include "broker/auth/ticket_exchange.h"
#include "broker/cluster/routing.h"
#include "broker/moderation/moderator.h"
#include "common/protocol/topic.h"

namespace belfry {

// One command of a client, and what has been found out about it while it waited.
struct PreparedCommand {
  const v1::Command* command;  // Points into the group's `message`.
  absl::StatusOr<Topic> topic;
  // Set if the topic's gate needs one. It is read when the command runs, so a change until then
  // counts.
  Permits::Handle permit;
  std::unique_ptr<Review> review;  // Set once the moderator has been asked, and has answered.
  bool undecided = false;          // The gate gave no answer, or gave it too late.
  // The broker that has the ticket of an rt.refresh gave no answer.
  bool ticket_unreachable = false;
  bool rate_limited = false;  // The user has too many commands waiting.
};

// The commands of one message from a client. They run together, and get one reply.
struct CommandGroup {
  std::shared_ptr<const v1::Commands> message;
  absl::InlinedVector<PreparedCommand, 1> commands;
  // What the commands need from other brokers until they have run.
  InterestHold interest;
  std::vector<TicketLoan> loans;
};

}  // namespace belfry
