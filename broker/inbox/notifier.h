#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "broker/wiring/bus.h"
#include "broker/db/database.h"
#include "broker/inbox/notice.h"

namespace belfry {

// Stores notices. Whatever arrives during one commit shares the next, whoever sent it. Calls that
// may reach a crowd have a lane of their own, so that the others need not wait for them.
class Notifier {
 public:
  static constexpr size_t kMaxWaitingBytes = size_t{128} << 20;

  // For each notice, how many rows it made.
  using Outcomes = std::vector<absl::StatusOr<uint32_t>>;

  Notifier(ConnectionPool& pool, Bus& bus)
      : bus_(bus),
        lanes_{{{Database(pool, WorkClass::kBatch, 1)}, {Database(pool, WorkClass::kLong, 1)}}} {}

  // Stores `notices` in order. Each is all or nothing, and one that the database refuses fails
  // alone.
  void Notify(std::vector<Notice> notices, std::function<void(const Outcomes&)> done);

 private:
  struct Caller {
    Outcomes outcomes;
    size_t open;
    std::function<void(const Outcomes&)> done;
  };

  struct Receipt {
    std::shared_ptr<Caller> caller;
    size_t index;
    size_t bytes;
  };

  // What goes in one commit. The two lists are in step.
  struct Batch {
    std::vector<Notice> notices;
    std::vector<Receipt> receipts;
    size_t rows = 0;
    size_t bytes = 0;
  };

  struct Lane {
    Database database;
    std::deque<std::shared_ptr<Batch>> waiting;
    bool busy = false;
  };

  void Pump(Lane& lane);
  void OnCommit(Lane& lane, Batch& batch, const absl::StatusOr<std::vector<uint32_t>>& created);
  void Settle(const Receipt& receipt, absl::StatusOr<uint32_t> outcome);

  Bus& bus_;
  std::array<Lane, 2> lanes_;
  size_t waiting_bytes_ = 0;
};

}  // namespace belfry
