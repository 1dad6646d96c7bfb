#include "broker/auth/tickets.h"

#include <fmt/format.h>

#include "common/base/ids.h"
#include "common/protocol/principal.h"

namespace belfry {

absl::StatusOr<v1::MintTicketResponse> Tickets::Mint(const v1::Principal& who, Now now) {
  Expire(now);
  if (by_age_.size() >= limits_.total) {
    return absl::UnavailableError(fmt::format("the broker holds {} unused tickets", limits_.total));
  }
  const size_t held = per_user_.contains(who.user()) ? per_user_.at(who.user()) : 0;
  // Guests count as one user, who may have half of all tickets.
  const size_t limit = IsGuest(who) ? limits_.total / 2 : limits_.per_user;
  if (held >= limit) {
    return absl::ResourceExhaustedError(fmt::format("{}: {} unused tickets are held already",
                                                    IsGuest(who) ? "guest" : "user", limit));
  }
  const std::string text = RandomUuid().replace(0, prefix_.size(), prefix_);
  Keep({text, who, now.steady + kLifetime});

  v1::MintTicketResponse response;
  response.set_ticket(text);
  response.set_expires_in_seconds(kLifetime.count());
  response.set_subprotocol(std::string(kTicketPrefix) + text);
  return response;
}

const v1::Principal* Tickets::Find(std::string_view ticket, Now now) const {
  const auto found = by_text_.find(ticket);
  if (found == by_text_.end()) return nullptr;
  const auto& [text, who, expiry] = *found->second;
  return now.steady < expiry && now.wall < FromTimestamp(who.expires_at()) ? &who : nullptr;
}

void Tickets::Spend(std::string_view ticket) {
  const auto spent = by_text_.extract(ticket);
  if (spent.empty()) return;
  const auto held = per_user_.find(spent.mapped()->who.user());
  if (--held->second == 0) per_user_.erase(held);
  by_age_.erase(spent.mapped());
}

void Tickets::Keep(Ticket ticket) {
  ++per_user_[ticket.who.user()];
  const auto place = by_age_.insert(by_age_.end(), std::move(ticket));
  by_text_.emplace(place->text, place);
}

std::optional<v1::LentTicket> Tickets::Lend(std::string_view ticket, Now now) {
  const v1::Principal* who = Find(ticket, now);
  if (who == nullptr) return std::nullopt;
  v1::LentTicket lent;
  lent.set_ticket(std::string(ticket));
  *lent.mutable_who() = *who;
  lent.set_millis_left((by_text_.at(ticket)->expiry - now.steady) / std::chrono::milliseconds(1));
  Spend(ticket);
  return lent;
}

void Tickets::Adopt(const v1::LentTicket& lent, Now now) {
  if (by_text_.contains(lent.ticket())) return;
  Keep({lent.ticket(), lent.who(), now.steady + std::chrono::milliseconds(lent.millis_left())});
}

void Tickets::Expire(Now now) {
  while (!by_age_.empty() && by_age_.front().expiry <= now.steady) Spend(by_age_.front().text);
}

}  // namespace belfry
