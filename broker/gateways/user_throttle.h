#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "belfry/v1/peer.pb.h"
#include "broker/cluster/peers.h"
#include "broker/gateways/downlinks.h"
#include "common/base/clock.h"
#include "common/base/text.h"

namespace belfry {

// Says which users' commands must wait, because the user has a whole quota of unfinished work on a
// link: one of this broker's, or one of another broker's, where their events go too.
class UserThrottle {
 public:
  UserThrottle(Downlinks& downlinks, Peers& peers, Scheduler& scheduler);

  bool IsThrottled(std::string_view user) const;

  // `callback` is called, from a callback of its own, when a user may no longer be throttled.
  void OnLifted(std::function<void(const std::string& user)> callback) {
    on_lifted_ = std::move(callback);
  }

 private:
  void OnLocalChange(const std::string& user, bool throttled);
  void OnPeerChange(BrokerId peer, const v1::Throttled& change);
  void LiftSoon(const std::string& user);

  const Downlinks& downlinks_;
  Peers& peers_;
  Scheduler& scheduler_;
  std::function<void(const std::string&)> on_lifted_;
  absl::flat_hash_map<BrokerId, StringSet> by_peer_;  // The users that each peer throttles.
};

}  // namespace belfry
