#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "belfry/v1/link.pb.h"
#include "broker/auth/admission.h"
#include "broker/auth/closed_sockets.h"
#include "broker/auth/cut_off_cache.h"
#include "broker/auth/ticket_exchange.h"
#include "broker/auth/tickets.h"
#include "broker/cluster/routing.h"
#include "broker/gateways/downlinks.h"
#include "broker/sockets/registry/registry.h"
#include "broker/sockets/sockets.h"
#include "common/base/clock.h"
#include "common/base/ids.h"

namespace belfry {

// Answers a gateway that asks to open a socket, with a ticket or a verified token, or to restore
// one after a lost link. The answer may have to wait for other brokers or for the database.
class SocketOpener {
 public:
  struct Parts {
    const Registry& registry;
    const ClosedSockets& closed;
    CutOffCache& cut_offs;
    Admission& admission;
    Tickets& tickets;
    TicketExchange& exchange;
    Sockets& sockets;
    Downlinks& downlinks;
    Routing& routing;
    const Scheduler& clock;
  };

  using UpItem = std::shared_ptr<const v1::Up>;

  explicit SocketOpener(const Parts& parts) : parts_(parts) {}

  // These two send the gateway their answer.
  void MintTicket(ConnectionId id, const UpItem& item);
  void Open(ConnectionId id, const UpItem& item, uint32_t max_sockets_per_user);

  bool IsOpening(ConnectionId id) const { return opening_.contains(id); }
  // Runs `task` once the socket, which must be opening, has been answered.
  void AfterOpening(ConnectionId id, std::function<void()> task);
  // The gateway's sockets that are opening get no answer.
  void DropGateway(uint64_t gateway);

 private:
  struct Opening {
    ConnectionId id;
    UpItem item;
    uint32_t max_sockets_per_user;
    TicketLoan loan;
    std::vector<std::function<void()>> afterwards;
  };

  // A callback that runs `step`, unless the gateway has gone by then.
  template <typename Answer>
  auto Then(const Opening& opening, void (SocketOpener::*step)(Opening&, const Answer&));
  // The steps, in order.
  void OnTicketBorrowed(Opening& opening, const absl::StatusOr<TicketLoan>& loan);
  void OnAdmitted(Opening& opening, const v1::Refusal& refusal);
  void OnPeersSubscribed(Opening& opening, const InterestHold& hold);
  void Finish(Opening& opening, v1::Refusal refusal);

  // Null for a ticket that is no good.
  const v1::Principal* Identify(const Opening& opening);
  v1::Refusal CheckLimits(const Opening& opening, const v1::Principal& who) const;

  Parts parts_;
  absl::flat_hash_map<ConnectionId, std::shared_ptr<Opening>> opening_;
};

}  // namespace belfry
