#include "broker/auth/ticket_exchange.h"

#include <fmt/format.h>
#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "common/base/ids.h"

namespace belfry {
namespace {

std::string TicketPrefixOf(BrokerId broker) { return fmt::format("{:08x}", broker >> 32); }

}  // namespace

TicketExchange::TicketExchange(Tickets& tickets, Peers& peers, Scheduler& scheduler)
    : tickets_(tickets), peers_(peers), scheduler_(scheduler) {
  if (peers.joined()) tickets.SetPrefix(TicketPrefixOf(peers.self()));
  peers.OnNotice(v1::PeerItem::kReturned, [this](BrokerId, const v1::PeerItem& notice) {
    tickets_.Adopt(notice.returned(), scheduler_.now());
  });
}

void TicketExchange::Borrow(const std::string& ticket,
                            const std::function<void(const absl::StatusOr<TicketLoan>&)>& done) {
  if (!peers_.joined() || !IsUuid(ticket) || tickets_.Find(ticket, scheduler_.now()) != nullptr) {
    return done(TicketLoan());
  }
  const std::vector<BrokerId> peers = peers_.List();
  const auto found = std::ranges::find(peers, ticket.substr(0, 8), TicketPrefixOf);
  if (found == peers.end()) return done(TicketLoan());

  v1::Query query;
  query.set_borrow_ticket(ticket);
  peers_.Ask(*found, query, [this, minter = *found, ticket, done](const Peers::Replies& answer) {
    if (answer.partial) return done(absl::UnavailableError("the ticket's broker does not answer"));
    if (!answer.replies.front().has_ticket()) return done(TicketLoan());
    tickets_.Adopt(answer.replies.front().ticket(), scheduler_.now());
    done(TicketLoan([this, minter, ticket] {
      scheduler_.After({}, [this, minter, ticket] { ReturnIfUnused(minter, ticket); });
    }));
  });
}

v1::Reply TicketExchange::Lend(std::string_view ticket) {
  v1::Reply reply;
  if (auto lent = tickets_.Lend(ticket, scheduler_.now()))
    *reply.mutable_ticket() = *std::move(lent);
  return reply;
}

void TicketExchange::ReturnIfUnused(BrokerId minter, const std::string& ticket) {
  std::optional<v1::LentTicket> unused = tickets_.Lend(ticket, scheduler_.now());
  if (!unused) return;
  v1::PeerItem notice;
  *notice.mutable_returned() = *std::move(unused);
  peers_.Notify(minter, notice);
}

}  // namespace belfry
