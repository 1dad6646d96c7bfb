#include "broker/cluster/mesh/mesh_peers.h"

#include <chrono>

#include "common/protocol/link_terms.h"

namespace belfry {
namespace {

// A peer may itself wait kAnswerTime for a gateway.
constexpr Duration kQueryTimeout = kAnswerTime + std::chrono::seconds(1);

}  // namespace

void MeshPeers::AskAll(const v1::Query& query, const OnReplies& done) {
  SendQuery(mesh_.OpenPeers(), /*partial=*/!mesh_.synced(), query, done);
}

void MeshPeers::Ask(BrokerId peer, const v1::Query& query, const OnReplies& done) {
  if (!mesh_.IsResponsive(peer)) return done({.partial = true});
  SendQuery({peer}, /*partial=*/false, query, done);
}

void MeshPeers::SendQuery(const std::vector<BrokerId>& peers, bool partial, const v1::Query& query,
                          const OnReplies& done) {
  v1::PeerItem item;
  *item.mutable_query() = query;
  item.set_call(calls_.Begin(peers, partial, kQueryTimeout, done));
  for (const BrokerId peer : peers) mesh_.Send(peer, PeerLane::kControl, item);
}

void MeshPeers::Notify(BrokerId peer, const v1::PeerItem& notice) {
  mesh_.Send(peer, PeerLane::kControl, notice);
}

void MeshPeers::NotifyAll(const v1::PeerItem& notice) {
  for (const BrokerId peer : mesh_.OpenPeers()) Notify(peer, notice);
}

void MeshPeers::OnQuery(const std::function<void(const v1::Query&, const Reply&)>& answer) {
  answer_ = answer;
}

void MeshPeers::OnNotice(v1::PeerItem::KindCase kind,
                         const std::function<void(BrokerId, const v1::PeerItem&)>& handle) {
  notice_handlers_[kind] = handle;
}

void MeshPeers::OnSessionEnd(const std::function<void(BrokerId)>& handle) {
  session_end_handlers_.push_back(handle);
}

void MeshPeers::HandleQuery(BrokerId peer, const v1::PeerItem& item) {
  answer_(item.query(), std::bind_front(&PeerCalls::SendReply, &calls_, peer, item.call()));
}

void MeshPeers::HandleNotice(BrokerId peer, const v1::PeerItem& notice) {
  const auto handler = notice_handlers_.find(notice.kind_case());
  if (handler != notice_handlers_.end()) handler->second(peer, notice);
}

void MeshPeers::HandleSessionEnd(BrokerId peer) {
  for (const auto& handle : session_end_handlers_) handle(peer);
}

}  // namespace belfry
