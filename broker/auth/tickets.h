#pragma once

#include <chrono>
#include <list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "belfry/v1/bus.pb.h"
#include "belfry/v1/link.pb.h"
#include "belfry/v1/peer.pb.h"
#include "common/base/clock.h"
#include "common/base/text.h"

namespace belfry {

// The tickets that have been minted and not yet used.
class Tickets {
 public:
  static constexpr std::chrono::seconds kLifetime{30};

  struct Limits {
    size_t per_user = 256;
    size_t total = 500'000;
  };

  explicit Tickets(Limits limits) : limits_(limits) {}

  // Fails with ResourceExhausted at the user's limit, and with Unavailable at the total.
  absl::StatusOr<v1::MintTicketResponse> Mint(const v1::Principal& who, Now now);

  // Whose ticket this is. Null if it is unknown, used or too old, or if its token has expired.
  const v1::Principal* Find(std::string_view ticket, Now now) const;
  void Spend(std::string_view ticket);

  // From now on tickets begin with `prefix`, which tells other brokers whom to ask.
  void SetPrefix(std::string prefix) { prefix_ = std::move(prefix); }
  // These move a ticket to another broker, so that only one has it at a time.
  std::optional<v1::LentTicket> Lend(std::string_view ticket, Now now);
  void Adopt(const v1::LentTicket& lent, Now now);

  // Frees the tickets that are too old.
  void Expire(Now now);

 private:
  struct Ticket {
    std::string text;
    v1::Principal who;
    Time expiry;
  };

  void Keep(Ticket ticket);

  Limits limits_;
  std::string prefix_;
  std::list<Ticket> by_age_;
  absl::flat_hash_map<std::string_view, std::list<Ticket>::iterator, StringHash> by_text_;
  StringMap<size_t> per_user_;
};

}  // namespace belfry
