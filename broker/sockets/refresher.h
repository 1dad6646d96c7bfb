#pragma once

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/v1/link.pb.h"
#include "broker/access/gates.h"
#include "broker/access/permits.h"
#include "broker/auth/lockouts.h"
#include "broker/auth/tickets.h"
#include "broker/publish/after_reply.h"
#include "broker/sockets/evictor.h"
#include "broker/sockets/registry/registry.h"
#include "common/base/clock.h"
#include "common/base/ids.h"
#include "common/protocol/topic.h"

namespace belfry {

// Serves rt.refresh: gives an open socket the expiry and the role of a new ticket, and asks the
// gates of its topics again.
class Refresher {
 public:
  struct Parts {
    const TopicRules& rules;
    Registry& registry;
    Tickets& tickets;
    const Lockouts& lockouts;
    Evictor& evictor;
    const Scheduler& clock;
  };

  explicit Refresher(const Parts& parts) : parts_(parts) {}

  // The socket's permits, which the caller must have checked again before Run. There are none if
  // the ticket is no good.
  std::vector<Permits::Handle> PermitsToRenew(ConnectionId id, std::string_view ticket) const;

  // A refusal changes nothing, and spends no ticket.
  Verdict Run(ConnectionId id, std::string_view ticket, v1::Result& result,
              AfterReply& after_reply);

 private:
  // Fails unless the ticket is valid and belongs to the socket's user.
  absl::StatusOr<v1::Principal> Holder(ConnectionId id, std::string_view ticket) const;

  Parts parts_;
};

}  // namespace belfry
