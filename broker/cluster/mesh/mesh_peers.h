#pragma once

#include <functional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "belfry/v1/peer.pb.h"
#include "broker/cluster/mesh/mesh.h"
#include "broker/cluster/mesh/peer_calls.h"
#include "broker/cluster/peers.h"

namespace belfry {

// Carries questions and notices on the mesh's control lane.
class MeshPeers final : public Peers {
 public:
  MeshPeers(Mesh& mesh, PeerCalls& calls) : mesh_(mesh), calls_(calls) {}

  BrokerId self() const override { return mesh_.self(); }
  std::vector<BrokerId> List() const override { return mesh_.KnownPeers(); }

  void AskAll(const v1::Query& query, const OnReplies& done) override;
  void Ask(BrokerId peer, const v1::Query& query, const OnReplies& done) override;
  void Notify(BrokerId peer, const v1::PeerItem& notice) override;
  void NotifyAll(const v1::PeerItem& notice) override;

  void OnQuery(const std::function<void(const v1::Query&, const Reply&)>& answer) override;
  void OnNotice(v1::PeerItem::KindCase kind,
                const std::function<void(BrokerId, const v1::PeerItem&)>& handle) override;
  void OnSessionEnd(const std::function<void(BrokerId)>& handle) override;

  // These pass what happens in the mesh to the handlers above.
  void HandleQuery(BrokerId peer, const v1::PeerItem& item);
  void HandleNotice(BrokerId peer, const v1::PeerItem& notice);
  void HandleSessionEnd(BrokerId peer);

 private:
  void SendQuery(const std::vector<BrokerId>& peers, bool partial, const v1::Query& query,
                 const OnReplies& done);

  Mesh& mesh_;
  PeerCalls& calls_;
  std::function<void(const v1::Query&, const Reply&)> answer_;
  absl::flat_hash_map<v1::PeerItem::KindCase, std::function<void(BrokerId, const v1::PeerItem&)>>
      notice_handlers_;
  std::vector<std::function<void(BrokerId)>> session_end_handlers_;
};

}  // namespace belfry
