#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/btree_map.h"
#include "broker/bus/replicator.h"
#include "broker/cluster/mesh.h"

namespace belfry {

// The items that have been sent to peers, and whose replies are awaited.
class PeerCalls {
 public:
  explicit PeerCalls(Scheduler& scheduler) : scheduler_(scheduler) {}

  // Returns the number for the items' `call`. `done` is called once: when each of `peers` has
  // replied or closed, or after `patience`. If there are none, that is now.
  uint64_t Begin(std::vector<BrokerId> peers, bool partial, Duration patience,
                 Replicator::OnReplies done);

  void OnReply(BrokerId peer, uint64_t call, v1::Reply reply);
  void OnClosed(BrokerId peer);
  // Drops those who wait.
  void Clear() { calls_.clear(); }

 private:
  struct Call {
    std::vector<BrokerId> silent;
    Replicator::Replies result;
    Replicator::OnReplies done;
  };

  void End(uint64_t number);

  Scheduler& scheduler_;
  absl::btree_map<uint64_t, Call> calls_;
  uint64_t last_number_ = 0;
};

}  // namespace belfry
