#include "broker/sockets/socket_opener.h"

#include <algorithm>
#include <utility>

#include "broker/access/gates.h"

namespace belfry {

void SocketOpener::MintTicket(ConnectionId id, const UpItem& item) {
  parts_.admission.Admit(item->mint_ticket(), item->proof(), [this, id, item](v1::Refusal refusal) {
    if (refusal != kAllowed) return parts_.downlinks.Refuse(id, refusal);
    absl::StatusOr<v1::MintTicketResponse> ticket =
        parts_.tickets.Mint(item->mint_ticket(), parts_.clock.now());
    if (!ticket.ok()) {
      return parts_.downlinks.Refuse(id, absl::IsResourceExhausted(ticket.status())
                                             ? v1::REFUSAL_TOO_MANY_TICKETS
                                             : v1::REFUSAL_UNAVAILABLE);
    }
    v1::Down answer;
    *answer.mutable_ticket() = *std::move(ticket);
    parts_.downlinks.Send(id, answer);
  });
}

template <typename Answer>
auto SocketOpener::Then(const Opening& opening,
                        void (SocketOpener::*step)(Opening&, const Answer&)) {
  return [this, step, weak = std::weak_ptr(opening_.at(opening.id))](const Answer& answer) {
    if (const auto alive = weak.lock()) (this->*step)(*alive, answer);
  };
}

void SocketOpener::Open(ConnectionId id, const UpItem& item, uint32_t max_sockets_per_user) {
  const Opening& opening =
      *(opening_[id] = std::make_shared<Opening>(Opening{id, item, max_sockets_per_user}));
  parts_.exchange.Borrow(item->open().ticket(), Then(opening, &SocketOpener::OnTicketBorrowed));
}

void SocketOpener::OnTicketBorrowed(Opening& opening, const absl::StatusOr<TicketLoan>& loan) {
  if (!loan.ok()) return Finish(opening, v1::REFUSAL_UNAVAILABLE);
  opening.loan = *loan;
  const v1::Principal* who = Identify(opening);
  if (who == nullptr) return Finish(opening, v1::REFUSAL_BAD_CREDENTIALS);
  parts_.admission.Admit(*who, opening.item->proof(), Then(opening, &SocketOpener::OnAdmitted));
}

void SocketOpener::OnAdmitted(Opening& opening, const v1::Refusal& refusal) {
  if (refusal != kAllowed) return Finish(opening, refusal);
  const v1::Principal* who = Identify(opening);
  if (who == nullptr) return Finish(opening, v1::REFUSAL_BAD_CREDENTIALS);
  parts_.routing.Subscribe(Sockets::AutomaticTopics(opening.id, *who), Routing::Subscriber::kSocket,
                           Then(opening, &SocketOpener::OnPeersSubscribed));
}

// During the waits the ticket may have been used, or the user cut off, so both are checked again.
void SocketOpener::OnPeersSubscribed(Opening& opening, const InterestHold&) {
  const v1::Principal* who = Identify(opening);
  if (who == nullptr) return Finish(opening, v1::REFUSAL_BAD_CREDENTIALS);
  const v1::Refusal refusal = CheckLimits(opening, *who);
  const v1::Open& open = opening.item->open();
  if (refusal != kAllowed) return Finish(opening, refusal);
  v1::Down answer;
  *answer.mutable_opened() = parts_.cut_offs.WithoutLostTenants(*who);
  if (AfterReply after_reply;
      parts_.sockets.Open(opening.id, answer.opened(), open.has_restored(), after_reply)) {
    parts_.downlinks.Send(opening.id, answer);
    parts_.tickets.Spend(open.ticket());
  }
  Finish(opening, kAllowed);
}

void SocketOpener::Finish(Opening& opening, v1::Refusal refusal) {
  if (refusal != kAllowed) parts_.downlinks.Refuse(opening.id, refusal);
  opening_.erase(opening.id);  // The callback from Then keeps `opening` alive.
  for (const auto& task : opening.afterwards) task();
}

const v1::Principal* SocketOpener::Identify(const Opening& opening) {
  const v1::Open& open = opening.item->open();
  if (open.has_verified()) return &open.verified();
  if (open.has_restored()) return &open.restored();
  return parts_.admission.Identify(open.ticket());
}

v1::Refusal SocketOpener::CheckLimits(const Opening& opening, const v1::Principal& who) const {
  if (const v1::Refusal refusal = parts_.admission.CheckCutOffs(who); refusal != kAllowed) {
    return refusal;
  }
  if (const v1::Refusal refusal = parts_.closed.RefusalFor(opening.id); refusal != kAllowed) {
    return opening.item->open().has_restored() ? refusal : v1::REFUSAL_UNAVAILABLE;
  }
  const auto full = [&](Registry::GatewayCount count) {
    return count.gateway == opening.id.gateway && count.sockets >= opening.max_sockets_per_user;
  };
  return std::ranges::any_of(parts_.registry.SocketsOf(who.user()).by_gateway, full)
             ? v1::REFUSAL_TOO_MANY_CONNECTIONS
             : kAllowed;
}

void SocketOpener::AfterOpening(ConnectionId id, std::function<void()> task) {
  opening_.at(id)->afterwards.push_back(std::move(task));
}

void SocketOpener::DropGateway(uint64_t gateway) {
  absl::erase_if(opening_, [gateway](const auto& entry) { return entry.first.gateway == gateway; });
}

}  // namespace belfry
