#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "belfry/v1/peer.pb.h"
#include "broker/auth/tickets.h"
#include "broker/cluster/peers.h"
#include "common/base/clock.h"
#include "common/base/hold.h"

namespace belfry {

// Keeps a borrowed ticket on this broker. If it is still unused when the loan ends, it goes back.
using TicketLoan = Hold<struct BorrowedTicket>;

// Lets a ticket be redeemed at any broker, and still only once. A ticket begins with the id of the
// broker that minted it. Another broker borrows it from there, so only one has it at a time.
class TicketExchange {
 public:
  TicketExchange(Tickets& tickets, Peers& peers, Scheduler& scheduler);

  // Once `done` has its loan, Tickets has the ticket if it is valid anywhere. Fails with
  // Unavailable if the broker that minted it does not answer. `done` may be called before this
  // returns.
  void Borrow(const std::string& ticket,
              const std::function<void(const absl::StatusOr<TicketLoan>&)>& done);

  // Answers another broker's request to borrow.
  v1::Reply Lend(std::string_view ticket);

 private:
  void ReturnIfUnused(BrokerId minter, const std::string& ticket);

  Tickets& tickets_;
  Peers& peers_;
  Scheduler& scheduler_;
};

}  // namespace belfry
