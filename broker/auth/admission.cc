#include "broker/auth/admission.h"

#include <algorithm>

#include "broker/access/gates.h"

namespace belfry {

void Entrance::Admit(const v1::Principal& who, const v1::Proof& proof,
                     const std::function<void(v1::Refusal)>& done) {
  const auto conclude = [this, user = who.user(), done](v1::Refusal refusal) {
    if (refusal != kAllowed) {
      refused_.Write({.user = user,
                      .reason = refusal == v1::REFUSAL_REMOVED        ? "cut_off"
                                : refusal == v1::REFUSAL_PROOF_USED   ? "proof_used"
                                : refusal == v1::REFUSAL_RATE_LIMITED ? "too_many_proofs"
                                                                      : "unavailable"});
    }
    done(refusal);
  };
  if (parts_.lockouts.IsCutOff(who)) return conclude(v1::REFUSAL_REMOVED);
  const Now now = parts_.clock.now();
  const bool proved = !proof.digest().empty();
  const v1::Refusal refusal = proved ? parts_.proofs.Spend(proof, who.user(), now) : kAllowed;
  if (refusal != kAllowed) return conclude(refusal);
  const bool postdated = Lockouts::IsPostdated(who, now.wall);
  if (postdated) parts_.lockouts.NotePostdated(who, now.wall);
  if (stored_ == nullptr || !(proved || postdated)) return conclude(kAllowed);
  stored_->Store(proof, postdated ? &who : nullptr, conclude);
}

void Entrance::MintTicket(ConnectionId id, const Item& item) {
  Admit(item->mint_ticket(), item->proof(), [this, id, item](v1::Refusal refusal) {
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
auto Entrance::Then(const Opening& opening, void (Entrance::*step)(Opening&, const Answer&)) {
  return [this, step, weak = std::weak_ptr(opening_.at(opening.id))](const Answer& answer) {
    if (const auto alive = weak.lock()) (this->*step)(*alive, answer);
  };
}

void Entrance::Open(ConnectionId id, const Item& item, uint32_t max_per_user) {
  const Opening& opening =
      *(opening_[id] = std::make_shared<Opening>(Opening{id, item, max_per_user}));
  parts_.replicator.BorrowTicket(item->open().ticket(), Then(opening, &Entrance::OnTicket));
}

void Entrance::OnTicket(Opening& opening, const absl::StatusOr<Replicator::Hold>& loan) {
  if (!loan.ok()) return Finish(opening, v1::REFUSAL_UNAVAILABLE);
  opening.loan = *loan;
  const v1::Principal* who = Identify(opening);
  if (who == nullptr) return Finish(opening, v1::REFUSAL_BAD_CREDENTIALS);
  Admit(*who, opening.item->proof(), Then(opening, &Entrance::OnAdmitted));
}

void Entrance::OnAdmitted(Opening& opening, const v1::Refusal& refusal) {
  if (refusal != kAllowed) return Finish(opening, refusal);
  const v1::Principal* who = Identify(opening);
  if (who == nullptr) return Finish(opening, v1::REFUSAL_BAD_CREDENTIALS);
  parts_.replicator.Want(Membership::AutomaticTopics(opening.id, *who), Replicator::Use::kSocket,
                         Then(opening, &Entrance::OnWanted));
}

// The ticket may have been used meanwhile, or the user cut off.
void Entrance::OnWanted(Opening& opening, const Replicator::Hold&) {
  const v1::Principal* who = Identify(opening);
  if (who == nullptr) return Finish(opening, v1::REFUSAL_BAD_CREDENTIALS);
  const v1::Refusal refusal = CheckLimits(opening, *who);
  const v1::Open& open = opening.item->open();
  if (refusal == kAllowed && parts_.membership.Open(opening.id, *who, open.has_restored())) {
    v1::Down answer;
    *answer.mutable_opened() = *who;
    parts_.downlinks.Send(opening.id, answer);
    parts_.publisher.SendHeld();
    parts_.tickets.Spend(open.ticket());
  }
  Finish(opening, refusal);
}

void Entrance::Finish(Opening& opening, v1::Refusal refusal) {
  if (refusal != kAllowed) parts_.downlinks.Refuse(opening.id, refusal);
  opening_.erase(opening.id);  // Then has its own hold on it.
  for (const auto& task : opening.afterwards) task();
}

const v1::Principal* Entrance::Identify(const Opening& opening) {
  const v1::Open& open = opening.item->open();
  if (open.has_verified()) return &open.verified();
  if (open.has_restored()) return &open.restored();
  const v1::Principal* who = parts_.tickets.Find(open.ticket(), parts_.clock.now());
  if (who == nullptr) refused_.Write({.reason = "bad_ticket"});
  return who;
}

v1::Refusal Entrance::CheckLimits(const Opening& opening, const v1::Principal& who) const {
  if (parts_.lockouts.IsCutOff(who)) return v1::REFUSAL_REMOVED;
  if (const v1::Refusal refusal = parts_.lockouts.RefusalFor(opening.id); refusal != kAllowed) {
    return opening.item->open().has_restored() ? refusal : v1::REFUSAL_UNAVAILABLE;
  }
  const auto full = [&](Registry::Share share) {
    return share.gateway == opening.id.gateway && share.sockets >= opening.max_per_user;
  };
  return std::ranges::any_of(parts_.registry.SocketsOf(who.user()).shares, full)
             ? v1::REFUSAL_TOO_MANY_CONNECTIONS
             : kAllowed;
}

void Entrance::AfterOpening(ConnectionId id, std::function<void()> task) {
  opening_.at(id)->afterwards.push_back(std::move(task));
}

void Entrance::DropGateway(uint64_t gateway) {
  absl::erase_if(opening_, [gateway](const auto& entry) { return entry.first.gateway == gateway; });
}

}  // namespace belfry
