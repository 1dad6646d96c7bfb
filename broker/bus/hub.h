#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "absl/status/statusor.h"
#include "belfry/v1/link.pb.h"
#include "broker/bus/command_queue.h"
#include "broker/bus/lockouts.h"
#include "broker/bus/proofs.h"
#include "broker/bus/tickets.h"

namespace belfry {

// The life of sockets at the broker: what their gateways ask for them, and what backends do to
// them.
class Hub {
 public:
  struct Parts {
    const Registry& registry;
    Membership& membership;
    CommandQueue& commands;
    Publisher& publisher;
    Tickets& tickets;
    Proofs& proofs;
    Lockouts& lockouts;
    Receipts& receipts;
    Downlinks& downlinks;
    Intake& intake;
  };

  explicit Hub(const Parts& parts) : parts_(parts) {}

  // `on_change` is as for Downlinks::Add.
  void AddGateway(const v1::GatewayHello& hello, std::function<void()> on_change);
  // `gateway` is the hello of the link that `item` came on.
  void Handle(const v1::GatewayHello& gateway, const std::shared_ptr<const v1::Up>& item, Now now);
  // Releases everything that a gateway held.
  void DropGateway(uint64_t gateway);

  // Whether a token that a gateway has verified may be used. It spends `proof`, if that is set.
  v1::Refusal Admit(const v1::Principal& who, const v1::Proof& proof, Now now);

  // For backends. A change is reported only once the socket's gateway has confirmed it, because
  // the gateway's memory is what carries it over a lost link. Unavailable means "not confirmed".
  using Outcome = std::function<void(const absl::StatusOr<v1::Outcome>&)>;
  void Subscribe(ConnectionId id, const Topic& topic, const Outcome& done);
  void Unsubscribe(ConnectionId id, const Topic& topic, const Outcome& done);

  // These return how many sockets they closed.
  uint32_t Disconnect(ConnectionId id);
  uint32_t DisconnectUser(const std::string& user, Now now);

 private:
  void MintTicket(ConnectionId id, const v1::Up& item, Now now);
  void Open(ConnectionId id, const v1::Up& item, uint32_t max_per_user, Now now);
  void Close(ConnectionId id, std::string_view reason);
  void Refuse(ConnectionId id, v1::Refusal refusal);
  void ReportClosed(ConnectionId id, const Outcome& done);
  void SendAndConfirm(ConnectionId id, v1::Down& item, v1::Outcome outcome, const Outcome& done);

  Parts parts_;
  Audit refused_{"sign_in_refused"};
  Audit disconnected_{"disconnected"};
};

}  // namespace belfry
