#include "broker/sockets/commands/link_dispatcher.h"

#include <algorithm>
#include <vector>

namespace belfry {

void Hub::AddGateway(const v1::GatewayHello& hello, std::function<void()> on_change) {
  parts_.downlinks.Add(hello.boot_id(), hello.window(), std::move(on_change));
  parts_.receipts.AddGateway(hello.boot_id(), hello.workers());
  parts_.replicator.TellLinked(hello);
}

void Hub::Handle(const v1::GatewayHello& gateway, const std::shared_ptr<const v1::Up>& item) {
  const ConnectionId id{gateway.boot_id(), item->connection()};
  // A replayed socket's commands follow its open without waiting for the answer.
  if (parts_.entrance.IsOpening(id)) {
    return parts_.entrance.AfterOpening(id, [this, gateway, item] { Handle(gateway, item); });
  }
  switch (item->kind_case()) {
    case v1::Up::kCredit:
      parts_.downlinks.Credit(id.gateway, item->credit());
      return parts_.intake.Resume();
    case v1::Up::kReceipt:
      return parts_.receipts.Receive(id.gateway, item->receipt());
    case v1::Up::kMintTicket:
      return parts_.entrance.MintTicket(id, item);
    case v1::Up::kOpen:
      return parts_.entrance.Open(id, item, gateway.max_connections_per_user());
    case v1::Up::kCommands:
      return parts_.commands.Add(id, {item, &item->commands()});
    case v1::Up::kClose:
      return parts_.commands.Close(id, [this, id, reason = item->close().reason()] {
        Close(id, reason);
        parts_.publisher.SendHeld();
      });
    case v1::Up::kHello:
    case v1::Up::KIND_NOT_SET:
      return;
  }
}

void Hub::DropGateway(uint64_t gateway) {
  parts_.downlinks.Remove(gateway);
  parts_.entrance.DropGateway(gateway);
  for (const ConnectionId id : parts_.registry.ConnectionsOn(gateway)) Close(id, "gateway_lost");
  parts_.publisher.SendHeld();
  parts_.receipts.DropGateway(gateway);
  parts_.intake.Resume();
}

void Hub::Close(ConnectionId id, std::string_view reason) {
  parts_.commands.Forget(id);
  parts_.membership.Close(id, reason);
}

void Hub::Subscribe(ConnectionId id, const Topic& topic, const Outcome& done) {
  parts_.replicator.Want({topic}, Replicator::Use::kSocket, [=, this](const Replicator::Hold&) {
    if (parts_.downlinks.Has(id.gateway)) return Join(id, topic, done);
    done(absl::UnavailableError("the socket's gateway has lost its link; call again"));
  });
}

void Hub::Join(ConnectionId id, const Topic& topic, const Outcome& done) {
  switch (parts_.membership.Join(id, topic, {.by_backend = true})) {
    case Registry::Outcome::kClosed:
      return ReportClosed(id, done);
    case Registry::Outcome::kPeerLimit:
      return done(v1::OUTCOME_PEER_LIMIT);
    case Registry::Outcome::kHubLimit:
      return done(v1::OUTCOME_HUB_LIMIT);
    case Registry::Outcome::kSubscribed:
      break;
  }
  if (!parts_.registry.Holds(id, topic.name)) return done(v1::OUTCOME_SUBSCRIBED);  // Automatic.
  v1::Down item;
  item.set_assigned(topic.name);
  SendAndConfirm(id, item, v1::OUTCOME_SUBSCRIBED, done);
}

void Hub::Unsubscribe(ConnectionId id, const Topic& topic, const Outcome& done) {
  if (parts_.registry.Find(id) == nullptr) return ReportClosed(id, done);
  parts_.membership.Leave(id, topic);
  parts_.commands.Withdraw(id, topic.name);
  // Sent even if the registry did not have it, since the gateway may be about to restore it.
  v1::Down item;
  item.mutable_revoked()->set_topic(topic.name);
  item.mutable_revoked()->set_reason("unsubscribed");
  SendAndConfirm(id, item, v1::OUTCOME_UNSUBSCRIBED,
                 [this, id, name = topic.name, done](const auto& outcome) {
                   if (outcome.ok()) parts_.commands.ConfirmWithdrawal(id, name);
                   done(outcome);
                 });
}

void Hub::ReportClosed(ConnectionId id, const Outcome& done) {
  parts_.lockouts.KeepClosed(id, v1::REFUSAL_UNAVAILABLE);
  done(v1::OUTCOME_CLOSED);
}

void Hub::SendAndConfirm(ConnectionId id, v1::Down& item, v1::Outcome outcome,
                         const Outcome& done) {
  item.set_receipt(
      parts_.receipts.Await({{id.gateway, 1}}, [outcome, done](const v1::Delivery& delivery) {
        if (delivery.unconfirmed() == 0) return done(outcome);
        done(absl::UnavailableError("the socket's gateway did not confirm it; call again"));
      }));
  parts_.downlinks.Send(id, item);
  parts_.publisher.SendHeld();
}

uint32_t Hub::Disconnect(ConnectionId id, v1::Refusal refusal) {
  parts_.lockouts.KeepClosed(id, refusal);
  const Registry::Connection* connection = parts_.registry.Find(id);
  if (connection == nullptr) return 0;
  disconnected_.Write({connection->who.user(), id.ToString(), {}, "removed"});
  Close(id, "removed");
  parts_.downlinks.Refuse(id, refusal);
  parts_.publisher.SendHeld();
  return 1;
}

uint32_t Hub::DisconnectUser(const v1::Removal::CutOff& cut_off, bool all) {
  parts_.lockouts.CutOff(cut_off);
  uint32_t closed = 0;
  for (const ConnectionId id : Registry::Ids(parts_.registry.SocketsOf(cut_off.user()).members)) {
    if (all || parts_.lockouts.IsCutOff(parts_.registry.Find(id)->who)) {
      closed += Disconnect(id, v1::REFUSAL_REMOVED);
    }
  }
  return closed;
}

}  // namespace belfry
