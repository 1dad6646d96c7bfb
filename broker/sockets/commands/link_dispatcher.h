#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "absl/status/statusor.h"
#include "belfry/v1/link.pb.h"
#include "broker/sockets/commands/command_queue.h"
#include "broker/auth/admission.h"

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
    Entrance& entrance;
    Lockouts& lockouts;
    Receipts& receipts;
    Downlinks& downlinks;
    Intake& intake;
    Replicator& replicator;
  };

  explicit Hub(const Parts& parts) : parts_(parts) {}

  // `on_change` is as for Downlinks::Add.
  void AddGateway(const v1::GatewayHello& hello, std::function<void()> on_change);
  // `gateway` is the hello of the link that `item` came on.
  void Handle(const v1::GatewayHello& gateway, const std::shared_ptr<const v1::Up>& item);
  // Releases everything that a gateway held.
  void DropGateway(uint64_t gateway);

  // For backends. A change is reported only once the socket's gateway has confirmed it, because
  // the gateway's memory is what carries it over a lost link. Unavailable means "not confirmed".
  using Outcome = std::function<void(const absl::StatusOr<v1::Outcome>&)>;
  void Subscribe(ConnectionId id, const Topic& topic, const Outcome& done);
  void Unsubscribe(ConnectionId id, const Topic& topic, const Outcome& done);

  // These return how many sockets they closed. `refusal` is what the socket is told, now or when it
  // is replayed.
  uint32_t Disconnect(ConnectionId id, v1::Refusal refusal);
  // Refuses the user's older credentials. It closes the sockets that have them, or `all`.
  uint32_t DisconnectUser(const v1::Removal::CutOff& cut_off, bool all);

 private:
  void Join(ConnectionId id, const Topic& topic, const Outcome& done);
  void Close(ConnectionId id, std::string_view reason);
  void ReportClosed(ConnectionId id, const Outcome& done);
  void SendAndConfirm(ConnectionId id, v1::Down& item, v1::Outcome outcome, const Outcome& done);

  Parts parts_;
  Audit disconnected_{"disconnected"};
};

}  // namespace belfry
