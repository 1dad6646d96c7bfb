#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "belfry/v1/link.pb.h"
#include "broker/access/gates.h"
#include "broker/access/permits.h"
#include "broker/auth/cut_off_cache.h"
#include "broker/auth/tickets.h"
#include "broker/publish/after_reply.h"
#include "broker/sockets/evictor.h"
#include "broker/sockets/registry/registry.h"
#include "common/base/clock.h"
#include "common/base/ids.h"

namespace belfry {

// Serves rt.refresh: gives an open socket the expiry, role, session and tenants of a new ticket,
// and asks the gates of its topics again.
class Refresher {
 public:
  struct Parts {
    Registry& registry;
    Tickets& tickets;
    CutOffCache& cut_offs;
    Evictor& evictor;
    const Scheduler& clock;
  };

  explicit Refresher(const Parts& parts) : parts_(parts) {}

  // Reads the cut-offs that Run will need, and then calls `done`, perhaps at once.
  void LoadCutOffs(std::string_view ticket, std::function<void()> done);

  // The socket's permits, which the caller must have checked again before Run. There are none if
  // the ticket is no good.
  std::vector<Permits::Handle> PermitsToRenew(ConnectionId id, std::string_view ticket) const;

  // A refusal changes nothing, and spends no ticket.
  Verdict Run(ConnectionId id, std::string_view ticket, v1::Result& result,
              AfterReply& after_reply);

 private:
  // Says what is wrong, unless the ticket belongs to the socket's user and is not known to have
  // ended.
  std::string_view FlawOf(ConnectionId id, std::string_view ticket, Now now) const;

  Parts parts_;
};

}  // namespace belfry
