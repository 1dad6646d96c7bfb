#include "broker/wiring/new_cluster.h"

#include <optional>
#include <utility>

#include "broker/cluster/connectivity.h"
#include "broker/cluster/lease/lease.h"
#include "broker/cluster/lease/leased_leadership.h"
#include "broker/cluster/lease/postgres_lease_store.h"
#include "broker/cluster/lease/postgres_removal_store.h"
#include "broker/cluster/lease/stored_removal_log.h"
#include "broker/cluster/mesh/mesh.h"
#include "broker/cluster/mesh/mesh_connectivity.h"
#include "broker/cluster/mesh/mesh_peers.h"
#include "broker/cluster/mesh/mesh_routing.h"
#include "broker/cluster/mesh/peer_calls.h"
#include "broker/cluster/transport/transport.h"
#include "broker/db/connection_pool.h"
#include "common/base/ids.h"
#include "common/rpc/loop.h"

namespace belfry {
namespace {

// The parts of a cluster that rest on the database. Lone and joined brokers have the same ones.
class ClusterMember {
 public:
  ClusterMember(const LeaseOptions& options, Peers& peers, Connectivity& connectivity,
                ConnectionPool& pool, Loop& loop, Metrics& metrics)
      : loop_(loop),
        lease_store_(options, pool.url(), loop, metrics),
        removal_store_(options.holder, lease_store_, pool),
        lease_(options, lease_store_, loop, metrics),
        log_(BrokerIdOf(options.holder), removal_store_, lease_, peers, loop),
        leadership_(lease_, log_, connectivity, metrics) {
    // A transaction's effects, such as evictions, reach only this broker's sockets and its peers'.
    pool.SetFence([this](Transaction& tx) { lease_store_.Fence(tx); });
  }

  StoredRemovalLog& log() { return log_; }
  LeasedLeadership& leadership() { return leadership_; }

  void Start(const Cluster::Hooks& hooks) {
    lease_store_.RunWhenTaking(hooks.on_lease_taken);
    leadership_.Start(hooks.on_unready, hooks.on_fatal);
    loop_.Every(StoredRemovalLog::kReadEvery, [this] { log_.ReadSoon(); });
    loop_.Every(StoredRemovalLog::kPruneEvery, [this] { log_.Prune(); });
  }

  void Close() {
    log_.Clear();
    lease_store_.Close(/*held=*/lease_.checkpoint().has_value());
  }

 private:
  Loop& loop_;
  PostgresLeaseStore lease_store_;
  PostgresRemovalStore removal_store_;
  Lease lease_;
  StoredRemovalLog log_;
  LeasedLeadership leadership_;
};

class LoneCluster final : public Cluster {
 public:
  LoneCluster(const LeaseOptions& options, ConnectionPool& pool, Loop& loop, Metrics& metrics)
      : member_(options, Cluster::peers(), no_transport_, pool, loop, metrics) {}

  RemovalLog& removal_log() override { return member_.log(); }
  Leadership& leadership() override { return member_.leadership(); }

  void Start(const Hooks& hooks) override { member_.Start(hooks); }
  void Close(bool /*drained*/) override { member_.Close(); }

 private:
  Connectivity no_transport_;
  ClusterMember member_;
};

// The leases say who the peers are, and the mesh keeps a session with each. This class hands what
// happens in the mesh to the part whose job it is.
class JoinedCluster final : public Cluster, MeshObserver {
 public:
  JoinedCluster(std::unique_ptr<Transport> transport, const LeaseOptions& options,
                ConnectionPool& pool, Loop& loop, Metrics& metrics)
      : transport_(std::move(transport)),
        mesh_(BrokerIdOf(options.holder), *transport_, loop),
        calls_(mesh_, loop),
        peers_(mesh_, calls_),
        routing_(mesh_, calls_, loop, metrics),
        connectivity_(*transport_, mesh_, routing_, loop, metrics),
        member_(options, peers_, connectivity_, pool, loop, metrics) {}

  Routing& routing() override { return routing_; }
  Peers& peers() override { return peers_; }
  RemovalLog& removal_log() override { return member_.log(); }
  Leadership& leadership() override { return member_.leadership(); }

  void Start(const Hooks& hooks) override {
    mesh_.SetObserver(*this);
    connectivity_.Start({.log_is_current = [this] { return member_.log().current(); },
                         .on_change = [this] { member_.leadership().ReviewReadiness(); },
                         .on_fatal = hooks.on_fatal});
    member_.Start(hooks);
  }

  bool has_unsent_events() const override { return mesh_.has_unsent_events(); }

  void Close(bool drained) override {
    if (drained) mesh_.Leave();
    transport_->Stop();
    routing_.Clear();
    calls_.Clear();
    member_.Close();
  }

 private:
  void OnOpened(BrokerId peer) override { routing_.OnOpened(peer); }
  void OnEventsWaiting() override { routing_.OnEventsWaiting(); }
  void OnMissed() override { routing_.OnMissed(); }

  void OnClosed(BrokerId peer) override {
    routing_.OnClosed(peer);
    calls_.OnClosed(peer);
    peers_.HandleSessionEnd(peer);
  }

  void OnItem(BrokerId peer, v1::PeerItem& item) override {
    switch (item.kind_case()) {
      case v1::PeerItem::kPublication:
        return routing_.OnPublication(peer, item);
      case v1::PeerItem::kWants:
        return routing_.OnWants(peer, item.wants(), /*has_served=*/!connectivity_.joining());
      case v1::PeerItem::kConfirmed:
        routing_.OnConfirmed(peer, item.confirmed());
        if (item.confirmed().complete()) connectivity_.ReviewPeers();
        return;
      case v1::PeerItem::kRoomsSent:
        return routing_.OnRoomsSent(peer, item.rooms_sent());
      case v1::PeerItem::kRoom:
        return routing_.OnRoom(peer, item.room());
      case v1::PeerItem::kMember:
        return routing_.OnMemberChange(peer, item.member());
      case v1::PeerItem::kQuery:
        return peers_.HandleQuery(peer, item);
      case v1::PeerItem::kReply:
        return calls_.OnReply(peer, item.call(), std::move(*item.mutable_reply()));
      case v1::PeerItem::kReadLog:
      case v1::PeerItem::kProgress:
      case v1::PeerItem::kLinked:
      case v1::PeerItem::kThrottled:
      case v1::PeerItem::kGranted:
      case v1::PeerItem::kReturned:
        return peers_.HandleNotice(peer, item);
      case v1::PeerItem::KIND_NOT_SET:
        return;
    }
  }

  const std::unique_ptr<Transport> transport_;
  Mesh mesh_;
  PeerCalls calls_;
  MeshPeers peers_;
  MeshRouting routing_;
  MeshConnectivity connectivity_;
  ClusterMember member_;
};

}  // namespace

std::unique_ptr<Cluster> NewLoneCluster(std::chrono::seconds lease_duration, ConnectionPool& pool,
                                        Loop& loop, Metrics& metrics) {
  const LeaseOptions options{RandomUuid(), std::nullopt, lease_duration};
  return std::make_unique<LoneCluster>(options, pool, loop, metrics);
}

std::unique_ptr<Cluster> NewJoinedCluster(std::unique_ptr<Transport> transport,
                                          std::chrono::seconds lease_duration, ConnectionPool& pool,
                                          Loop& loop, Metrics& metrics) {
  const LeaseOptions options{RandomUuid(), std::string(transport->name()), lease_duration};
  return std::make_unique<JoinedCluster>(std::move(transport), options, pool, loop, metrics);
}

}  // namespace belfry
