#include "broker/cluster/mesh/peer_calls.h"

#include <functional>
#include <utility>

namespace belfry {

uint64_t PeerCalls::Begin(std::vector<BrokerId> peers, bool partial, Duration timeout,
                          Peers::OnReplies done) {
  if (peers.empty()) {
    done({.partial = partial});
    return 0;
  }
  const uint64_t number = ++last_number_;
  calls_.emplace(number, PeerCall{std::move(peers), {.partial = partial}, std::move(done)});
  scheduler_.After(timeout, [this, number] { End(number); });
  return number;
}

void PeerCalls::SendReply(BrokerId peer, uint64_t call, v1::Reply reply) {
  v1::PeerItem item;
  item.set_call(call);
  *item.mutable_reply() = std::move(reply);
  mesh_.Send(peer, PeerLane::kControl, item);
}

void PeerCalls::OnReply(BrokerId peer, uint64_t call, v1::Reply reply) {
  const auto found = calls_.find(call);
  if (found == calls_.end() || std::erase(found->second.silent, peer) == 0) return;
  found->second.result.replies.push_back(std::move(reply));
  if (found->second.silent.empty()) End(call);
}

void PeerCalls::OnClosed(BrokerId peer) {
  for (auto& [number, call] : calls_) {
    if (std::erase(call.silent, peer) == 0) continue;
    call.result.partial = true;
    if (call.silent.empty()) scheduler_.After({}, std::bind_front(&PeerCalls::End, this, number));
  }
}

void PeerCalls::End(uint64_t number) {
  auto node = calls_.extract(number);
  if (node.empty()) return;
  PeerCall& call = node.mapped();
  call.result.partial |= !call.silent.empty();
  call.done(std::move(call.result));
}

}  // namespace belfry
