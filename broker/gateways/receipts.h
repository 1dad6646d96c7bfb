#pragma once

#include <cstdint>
#include <functional>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "belfry/v1/bus.pb.h"
#include "belfry/v1/link.pb.h"

namespace belfry {

// Collects the gateways' receipts for items whose senders wait to hear what became of them. Each
// worker of a gateway sends one receipt for such an item.
class Receipts {
 public:
  // How many sockets an item is for, by gateway.
  using Counts = absl::flat_hash_map<uint64_t, uint32_t>;
  using Done = std::function<void(const v1::Delivery&)>;

  void AddGateway(uint64_t gateway, uint32_t workers) { workers_[gateway] = workers; }
  // The gateway's sockets that it has not reported on count as unconfirmed.
  void DropGateway(uint64_t gateway);

  // Returns the id for the item's `receipt`. `done` is called once, never from inside this call:
  // when every gateway has answered or gone, after 5 s, or on Expire. `expected` is not empty.
  uint64_t Await(const Counts& expected, Done done);

  void Receive(uint64_t gateway, const v1::Receipt& receipt);
  // Stops waiting for `id`. Does nothing if it is done already.
  void Expire(uint64_t id);
  // Call every Downlinks::kTick.
  void Tick();

 private:
  struct Owed {
    uint32_t sockets;
    uint32_t workers;
  };

  struct PendingReceipt {
    absl::flat_hash_map<uint64_t, Owed> owed;  // By gateway.
    v1::Delivery delivery;
    uint64_t due_tick;
    Done done;
  };

  absl::flat_hash_map<uint64_t, uint32_t> workers_;
  absl::btree_map<uint64_t, PendingReceipt> pending_;  // Oldest first.
  uint64_t last_id_ = 0;
  uint64_t ticks_ = 0;
};

}  // namespace belfry
