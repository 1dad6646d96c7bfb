#include "broker/bus/hub.h"

#include <algorithm>
#include <vector>

namespace belfry {

void Hub::AddGateway(const v1::GatewayHello& hello, std::function<void()> on_change) {
  parts_.downlinks.Add(hello.boot_id(), hello.window(), std::move(on_change));
  parts_.receipts.AddGateway(hello.boot_id(), hello.workers());
}

void Hub::Handle(const v1::GatewayHello& gateway, const std::shared_ptr<const v1::Up>& item,
                 Now now) {
  const ConnectionId id{gateway.boot_id(), item->connection()};
  switch (item->kind_case()) {
    case v1::Up::kCredit:
      parts_.downlinks.Credit(id.gateway, item->credit());
      return parts_.intake.Resume();
    case v1::Up::kReceipt:
      return parts_.receipts.Receive(id.gateway, item->receipt());
    case v1::Up::kMintTicket:
      return MintTicket(id, *item, now);
    case v1::Up::kOpen:
      return Open(id, *item, gateway.max_connections_per_user(), now);
    case v1::Up::kCommands:
      return parts_.commands.Add(id, {item, &item->commands()});
    case v1::Up::kClose:
      parts_.commands.Hurry(id);
      Close(id, item->close().reason());
      return parts_.publisher.SendHeld();
    case v1::Up::kHello:
    case v1::Up::KIND_NOT_SET:
      return;
  }
}

void Hub::DropGateway(uint64_t gateway) {
  parts_.downlinks.Remove(gateway);
  for (const ConnectionId id : parts_.registry.ConnectionsOn(gateway)) Close(id, "gateway_lost");
  parts_.publisher.SendHeld();
  parts_.receipts.DropGateway(gateway);
  parts_.intake.Resume();
}

v1::Refusal Hub::Admit(const v1::Principal& who, const v1::Proof& proof, Now now) {
  v1::Refusal refusal = parts_.lockouts.IsCutOff(who) ? v1::REFUSAL_REMOVED : kAllowed;
  if (refusal == kAllowed && !proof.digest().empty()) {
    refusal = parts_.proofs.Spend(proof, who.user(), now);
  }
  if (refusal == kAllowed) return refusal;
  refused_.Write({.user = who.user(),
                  .reason = refusal == v1::REFUSAL_REMOVED      ? "cut_off"
                            : refusal == v1::REFUSAL_PROOF_USED ? "proof_used"
                                                                : "too_many_proofs"});
  return refusal;
}

void Hub::MintTicket(ConnectionId id, const v1::Up& item, Now now) {
  const v1::Principal& who = item.mint_ticket();
  if (const v1::Refusal refusal = Admit(who, item.proof(), now); refusal != kAllowed) {
    return Refuse(id, refusal);
  }
  absl::StatusOr<v1::MintTicketResponse> ticket = parts_.tickets.Mint(who, now);
  if (absl::IsResourceExhausted(ticket.status())) return Refuse(id, v1::REFUSAL_TOO_MANY_TICKETS);
  if (!ticket.ok()) return Refuse(id, v1::REFUSAL_UNAVAILABLE);
  v1::Down answer;
  *answer.mutable_ticket() = *std::move(ticket);
  parts_.downlinks.Send(id, answer);
}

void Hub::Open(ConnectionId id, const v1::Up& item, uint32_t max_per_user, Now now) {
  const v1::Open& open = item.open();
  const v1::Principal* who = open.has_verified()   ? &open.verified()
                             : open.has_restored() ? &open.restored()
                                                   : parts_.tickets.Find(open.ticket(), now);
  if (who == nullptr) {
    refused_.Write({.reason = "bad_ticket"});
    return Refuse(id, v1::REFUSAL_BAD_CREDENTIALS);
  }
  if (const v1::Refusal refusal = Admit(*who, item.proof(), now); refusal != kAllowed) {
    return Refuse(id, refusal);
  }
  if (const v1::Refusal refusal = parts_.lockouts.RefusalFor(id); refusal != kAllowed) {
    return Refuse(id, open.has_restored() ? refusal : v1::REFUSAL_UNAVAILABLE);
  }
  const auto full = [&](Registry::Share share) {
    return share.gateway == id.gateway && share.sockets >= max_per_user;
  };
  if (std::ranges::any_of(parts_.registry.SocketsOf(who->user()).shares, full)) {
    return Refuse(id, v1::REFUSAL_TOO_MANY_CONNECTIONS);
  }
  if (!parts_.membership.Open(id, *who, open.has_restored())) return;
  v1::Down answer;
  *answer.mutable_opened() = *who;
  parts_.downlinks.Send(id, answer);
  parts_.publisher.SendHeld();
  parts_.tickets.Spend(open.ticket());
}

void Hub::Close(ConnectionId id, std::string_view reason) {
  parts_.commands.Forget(id);
  parts_.membership.Close(id, reason);
}

void Hub::Refuse(ConnectionId id, v1::Refusal refusal) {
  v1::Down answer;
  answer.set_refused(refusal);
  parts_.downlinks.Send(id, answer);
}

void Hub::Subscribe(ConnectionId id, const Topic& topic, const Outcome& done) {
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

uint32_t Hub::Disconnect(ConnectionId id) {
  parts_.lockouts.KeepClosed(id, v1::REFUSAL_REMOVED);
  const Registry::Connection* connection = parts_.registry.Find(id);
  if (connection == nullptr) return 0;
  disconnected_.Write({connection->who.user(), id.ToString(), {}, "removed"});
  Close(id, "removed");
  Refuse(id, v1::REFUSAL_REMOVED);
  parts_.publisher.SendHeld();
  return 1;
}

uint32_t Hub::DisconnectUser(const std::string& user, Now now) {
  parts_.lockouts.CutOff(user, now.wall);
  const Registry::Ids sockets = parts_.registry.SocketsOf(user).members;
  for (const ConnectionId id : sockets) Disconnect(id);
  return sockets.size();
}

}  // namespace belfry
