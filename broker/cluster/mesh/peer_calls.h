#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/btree_map.h"
#include "belfry/v1/peer.pb.h"
#include "broker/cluster/mesh/mesh.h"
#include "broker/cluster/peers.h"
#include "common/base/clock.h"

namespace belfry {

// Matches peers' replies to the items that asked for them: queries, and publications that want a
// delivery report.
class PeerCalls {
 public:
  PeerCalls(Mesh& mesh, Scheduler& scheduler) : mesh_(mesh), scheduler_(scheduler) {}

  // Returns the number to put in the `call` of the item that is sent to `peers`. Calls `done` once:
  // when each peer has replied or lost its session, or after `timeout`. Without peers that is at
  // once. If `partial`, the replies are partial whatever the peers do.
  uint64_t Begin(std::vector<BrokerId> peers, bool partial, Duration timeout,
                 Peers::OnReplies done);
  // Answers a peer's call.
  void SendReply(BrokerId peer, uint64_t call, v1::Reply reply);

  void OnReply(BrokerId peer, uint64_t call, v1::Reply reply);
  void OnClosed(BrokerId peer);
  // Drops the callbacks that wait.
  void Clear() { calls_.clear(); }

 private:
  struct PeerCall {
    std::vector<BrokerId> silent;  // The peers that have yet to reply.
    Peers::Replies result;
    Peers::OnReplies done;
  };

  void End(uint64_t number);

  Mesh& mesh_;
  Scheduler& scheduler_;
  absl::btree_map<uint64_t, PeerCall> calls_;
  uint64_t last_number_ = 0;
};

}  // namespace belfry
