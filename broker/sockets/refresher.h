#pragma once

#include <string_view>
#include <vector>

#include "broker/sockets/evictor.h"
#include "broker/auth/lockouts.h"
#include "broker/auth/tickets.h"

namespace belfry {

// rt.refresh: gives an open socket the expiry and the role of a new ticket, and asks its gates
// again.
class Refresher {
 public:
  Refresher(const TopicRules& rules, Registry& registry, Tickets& tickets, const Lockouts& lockouts,
            Evictor& evictor, const Scheduler& clock)
      : rules_(rules),
        registry_(registry),
        tickets_(tickets),
        lockouts_(lockouts),
        evictor_(evictor),
        clock_(clock) {}

  // The permits to ask about before Run. None if the ticket is no good.
  std::vector<Permits::Handle> PermitsToRenew(ConnectionId id, std::string_view ticket) const;

  // A refusal changes nothing, and spends no ticket.
  Verdict Run(ConnectionId id, std::string_view ticket, v1::Result& result);

 private:
  absl::StatusOr<v1::Principal> Holder(ConnectionId id, std::string_view ticket) const;

  const TopicRules& rules_;
  Registry& registry_;
  Tickets& tickets_;
  const Lockouts& lockouts_;
  Evictor& evictor_;
  const Scheduler& clock_;
};

}  // namespace belfry
