#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "broker/bus/bus.h"
#include "broker/cluster/interests.h"
#include "broker/cluster/mesh.h"
#include "broker/cluster/nats.h"
#include "broker/cluster/peer_calls.h"
#include "broker/cluster/removal_log.h"
#include "broker/db/lease.h"

namespace belfry {

// Joins this broker's bus to the others'. The leases in the database say who they are, and NATS
// carries a session to each.
class Cluster final : public Replicator, Mesh::Listener {
 public:
  // It does not use `bus` until it has the lease. `fatal` is as for Lease::Hooks.
  Cluster(NatsOptions nats, const DatabaseSource& database, Loop& loop, Bus& bus, Metrics& metrics,
          std::function<void(const absl::Status&)> fatal);

  // What the lease needs in order to be shared.
  Lease::Sharing Sharing();
  // After the loop has stopped. If it has `drained`, its peers need announce no gap.
  void Close(bool drained);

  uint64_t id() const override { return id_; }
  bool leads() const override { return serving_ && log_.leads(); }
  absl::Status Readiness() const override;
  uint32_t trouble() const override { return (apart_ ? 2 : 0) + (log_.sighted() ? 0 : 1); }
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

  void Log(Transaction& tx, const v1::Removal& removal) const override { log_.Log(tx, {removal}); }
  void Spread(const std::vector<v1::Removal>& removals, const Done& done) override {
    log_.Spread(removals, done);
  }
  void TellGranted() override;

 private:
  void OnOpened(BrokerId peer) override { interests_.OnOpened(peer); }
  void OnClosed(BrokerId peer) override;
  void OnItem(BrokerId peer, v1::PeerItem& item) override;
  void OnEventsWaiting() override;
  void OnMissed() override { bus_.publisher.AnnounceAllMissed(); }

  void Start();
  void Tick();
  void ReviewNats();
  void ReviewReadiness();
  void ReviewGap();
  void ReviewIsolation();
  void OnPublication(BrokerId peer, v1::PeerItem& item);
  void OnWants(BrokerId peer, const v1::Wants& wants);
  void OnConfirmed(BrokerId peer, const v1::WantsConfirmed& confirmed);

  void Call(const std::vector<BrokerId>& peers, bool partial, const v1::Query& query,
            const OnReplies& done);
  void Reply(BrokerId peer, uint64_t call, v1::Reply reply);
  void Broadcast(const v1::PeerItem& item);
  void SendToWanting(const Topic& topic, const v1::PeerItem& item);
  v1::PeerItem RoomItem(const std::string& topic) const;

  Loop& loop_;
  Bus& bus_;
  std::function<void(const absl::Status&)> fatal_;
  const std::string holder_ = RandomUuid();
  const BrokerId id_ = BrokerIdOf(holder_);

  Nats nats_;
  Mesh mesh_;
  Interests interests_;
  PeerCalls calls_;
  RemovalLog log_;

  bool started_ = false;
  bool has_roster_ = false;
  int start_ticks_ = 0;
  std::atomic<bool> serving_ = false;
  std::atomic<bool> isolated_ = false;
  Time connected_at_ = Clock::now();  // When it last had NATS, or started.
  std::atomic<bool> apart_ = false;   // It has been without NATS for some time.
  // It has had neither lease nor peer, so a newcomer could not know of it.
  bool unheard_of_ = false;
  bool events_submitted_ = false;
  bool grant_untold_ = false;

  Gauge& reachable_gauge_;
  Gauge& unreachable_gauge_;
  Gauge& lease_gauge_;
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
