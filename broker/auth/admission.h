#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "belfry/v1/link.pb.h"
#include "broker/auth/lockouts.h"
#include "broker/sockets/subscriptions.h"
#include "broker/auth/proofs.h"
#include "broker/auth/stored_sign_ins.h"
#include "broker/auth/tickets.h"
#include "common/runtime/audit.h"

namespace belfry {

// Decides who comes in: tickets, tokens that a gateway has verified, and sockets that it replays.
// Other brokers may have to be asked, so an answer may come later.
class Entrance {
 public:
  struct Parts {
    const Registry& registry;
    Membership& membership;
    Publisher& publisher;
    Tickets& tickets;
    Proofs& proofs;
    Lockouts& lockouts;
    Downlinks& downlinks;
    Replicator& replicator;
    const Scheduler& clock;
  };

  using Item = std::shared_ptr<const v1::Up>;

  explicit Entrance(const Parts& parts) : parts_(parts) {}

  // For a broker that has a database.
  void StoreSignInsIn(StoredSignIns& stored) { stored_ = &stored; }

  // Says whether a token that a gateway has verified may be used. It spends `proof`, if that is
  // set.
  void Admit(const v1::Principal& who, const v1::Proof& proof,
             const std::function<void(v1::Refusal)>& done);

  // These answer the gateway themselves.
  void MintTicket(ConnectionId id, const Item& item);
  void Open(ConnectionId id, const Item& item, uint32_t max_per_user);

  bool IsOpening(ConnectionId id) const { return opening_.contains(id); }
  // Runs `task` once the socket that is opening has been answered.
  void AfterOpening(ConnectionId id, std::function<void()> task);
  // Its sockets that are opening get no answer.
  void DropGateway(uint64_t gateway);

 private:
  struct Opening {
    ConnectionId id;
    Item item;
    uint32_t max_per_user;
    Replicator::Hold loan;  // Of its ticket.
    std::vector<std::function<void()>> afterwards;
  };

  // A callback that runs `step`, unless the gateway has gone by then.
  template <typename Answer>
  auto Then(const Opening& opening, void (Entrance::*step)(Opening&, const Answer&));
  // The steps, in order.
  void OnTicket(Opening& opening, const absl::StatusOr<Replicator::Hold>& loan);
  void OnAdmitted(Opening& opening, const v1::Refusal& refusal);
  void OnWanted(Opening& opening, const Replicator::Hold& hold);
  void Finish(Opening& opening, v1::Refusal refusal);

  // Null for a ticket that is no good.
  const v1::Principal* Identify(const Opening& opening);
  v1::Refusal CheckLimits(const Opening& opening, const v1::Principal& who) const;

  Parts parts_;
  StoredSignIns* stored_ = nullptr;
  absl::flat_hash_map<ConnectionId, std::shared_ptr<Opening>> opening_;
  Audit refused_{"sign_in_refused"};
};

}  // namespace belfry
