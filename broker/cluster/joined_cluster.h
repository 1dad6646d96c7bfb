#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "broker/wiring/bus.h"
#include "broker/cluster/cluster_member.h"
#include "broker/cluster/interests.h"
#include "broker/cluster/mesh.h"
#include "broker/cluster/transport/nats.h"
#include "broker/cluster/peer_calls.h"

namespace belfry {

// Joins this broker's bus to the others'. The leases in the database say who they are, and NATS
// carries a session to each.
class Cluster final : public ClusterMember, Mesh::Listener {
 public:
  Cluster(NatsOptions nats, ConnectionPool& pool, Loop& loop, Bus& bus, Metrics& metrics,
          Lease::Options lease);

  void Start(Hooks hooks) override;
  void Close(bool drained) override;

  uint64_t id() const override { return id_; }
  uint32_t trouble() const override { return (apart_ ? 2 : 0) + (log().current() ? 0 : 1); }
  void TellLinked(const v1::GatewayHello& hello) override;

  void Want(const std::vector<Topic>& topics, Use use,
            const std::function<void(Hold)>& ready) override;
  void Retain(const Topic& topic) override { interests_.Retain(topic, Use::kSocket); }
  void Release(const Topic& topic) override { interests_.Release(topic, Use::kSocket); }
  std::optional<TopicCount> CountOwnTopics() const override { return interests_.CountOwn(id_); }

  Demand DemandFor(const Topic& topic) const override;
  bool congested() const override { return mesh_.congested(); }
  bool sending() const override { return mesh_.sending(); }
  void Forward(Draft& draft, Duration patience, const OnReplies& report) override;
  void TellMemberChange(const Topic& topic, const v1::MemberChange& change) override;
  void TellMembers(const std::string& topic) override;

  void Ask(const v1::Query& query, const OnReplies& done) override;
  void BorrowTicket(const std::string& ticket,
                    const std::function<void(const absl::StatusOr<Hold>&)>& done) override;

  void TellGranted() override;
  void TellThrottled(const std::string& user, bool throttled) override;
  bool ThrottledElsewhere(std::string_view user) const override;

 private:
  absl::Status Hindrance() override;
  bool apart() const override { return apart_; }
  void OnLeased() override;
  void OnRoster(const std::vector<BrokerId>& leased) override;
  void Broadcast(const v1::PeerItem& item) override;
  bool joining() const override { return !joined_once_; }
  bool hears_peers() const override;

  void OnOpened(BrokerId peer) override { interests_.OnOpened(peer); }
  void OnClosed(BrokerId peer) override;
  void OnItem(BrokerId peer, v1::PeerItem& item) override;
  void OnEventsWaiting() override;
  void OnMissed() override { bus_.publisher.AnnounceAllMissed(); }

  void Tick();
  void ReviewNats();
  void ReviewPeers();
  void OnThrottled(BrokerId peer, const v1::Throttled& throttled);
  void OnPublication(BrokerId peer, v1::PeerItem& item);
  void OnMemberChange(BrokerId peer, const v1::MemberChange& change);
  void OnWants(BrokerId peer, const v1::Wants& wants);
  void OnConfirmed(BrokerId peer, const v1::WantsConfirmed& confirmed);

  void Call(const std::vector<BrokerId>& peers, bool partial, const v1::Query& query,
            const OnReplies& done);
  void Reply(BrokerId peer, uint64_t call, v1::Reply reply);
  void SendToWanting(const Topic& topic, const v1::PeerItem& item);
  v1::PeerItem RoomItem(const std::string& topic) const;

  Loop& loop_;
  Bus& bus_;
  const BrokerId id_ = BrokerIdOf(lease().options().holder);

  Nats nats_;
  Mesh mesh_;
  Interests interests_;
  PeerCalls calls_;
  absl::flat_hash_map<BrokerId, StringSet> throttled_;  // The users that each peer has named.

  bool started_ = false;
  bool has_roster_ = false;
  int start_ticks_ = 0;
  bool joined_once_ = false;          // It has stopped waiting for its first sessions.
  Time connected_at_ = Clock::now();  // When it last had NATS, or started.
  std::atomic<bool> apart_ = false;   // It has been without NATS for some time.
  // It has had neither lease nor peer, so a newcomer could not know of it.
  bool unheard_of_ = false;
  bool events_submitted_ = false;
  bool grant_untold_ = false;

  Gauge& reachable_gauge_;
  Gauge& unreachable_gauge_;
  Counter& losses_counter_;
  Counter& received_counter_;
  uint64_t received_ = 0;

  // For the publication in hand. Members only so that their memory is used again.
  v1::PeerItem outgoing_;
  std::string encoded_;
  std::vector<uint64_t> keys_;
  std::vector<BrokerId> wanting_;
  Draft arrived_;
};

}  // namespace belfry
