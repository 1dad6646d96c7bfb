#pragma once

#include <cstdint>
#include <functional>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "belfry/v1/link.pb.h"

namespace belfry {

// Items on links whose senders wait to hear what became of them.
class Receipts {
 public:
  // Sockets by gateway.
  using Counts = absl::flat_hash_map<uint64_t, uint32_t>;
  using Done = std::function<void(const v1::Delivery&)>;

  void AddGateway(uint64_t gateway, uint32_t workers) { workers_[gateway] = workers; }
  // What it has not confirmed stays unconfirmed.
  void DropGateway(uint64_t gateway);

  // Returns the id for the item's `receipt`. `done` is called once, never from inside this call:
  // when every gateway has answered or gone, after 5 s, or on Expire. `expected` is not empty.
  uint64_t Await(const Counts& expected, Done done);

  void Receive(uint64_t gateway, const v1::Receipt& receipt);
  // Does nothing if `id` is done already.
  void Expire(uint64_t id);
  // Call every Downlinks::kTick.
  void Tick();

 private:
  struct Owed {
    uint32_t sockets;
    uint32_t workers;
  };

  struct Waiter {
    absl::flat_hash_map<uint64_t, Owed> owed;  // By gateway.
    v1::Delivery delivery;
    uint64_t due_tick;
    Done done;
  };

  absl::flat_hash_map<uint64_t, uint32_t> workers_;
  absl::btree_map<uint64_t, Waiter> waiters_;  // Oldest first.
  uint64_t last_id_ = 0;
  uint64_t ticks_ = 0;
};

}  // namespace belfry
