#include "broker/gateways/user_throttle.h"

#include <algorithm>

namespace belfry {

UserThrottle::UserThrottle(Downlinks& downlinks, Peers& peers, Scheduler& scheduler)
    : downlinks_(downlinks), peers_(peers), scheduler_(scheduler) {
  downlinks.OnThrottleChange(std::bind_front(&UserThrottle::OnLocalChange, this));
  peers.OnNotice(v1::PeerItem::kThrottled, [this](BrokerId peer, const v1::PeerItem& notice) {
    OnPeerChange(peer, notice.throttled());
  });
  peers.OnSessionEnd([this](BrokerId peer) {
    if (const auto ended = by_peer_.extract(peer)) {
      for (const std::string& user : ended.mapped()) LiftSoon(user);
    }
  });
}

bool UserThrottle::IsThrottled(std::string_view user) const {
  return downlinks_.Throttled(user) || std::ranges::any_of(by_peer_, [&](const auto& peer) {
           return peer.second.contains(user);
         });
}

void UserThrottle::OnLocalChange(const std::string& user, bool throttled) {
  v1::PeerItem notice;
  notice.mutable_throttled()->set_user(user);
  notice.mutable_throttled()->set_throttled(throttled);
  peers_.NotifyAll(notice);
  if (!throttled) LiftSoon(user);
}

void UserThrottle::OnPeerChange(BrokerId peer, const v1::Throttled& change) {
  StringSet& users = by_peer_[peer];
  if (change.throttled()) {
    users.insert(change.user());
    return;
  }
  users.erase(change.user());
  if (users.empty()) by_peer_.erase(peer);
  LiftSoon(change.user());
}

void UserThrottle::LiftSoon(const std::string& user) {
  scheduler_.After({}, [this, user] { on_lifted_(user); });
}

}  // namespace belfry
