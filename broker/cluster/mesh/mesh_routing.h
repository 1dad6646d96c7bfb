#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "belfry/v1/peer.pb.h"
#include "broker/cluster/mesh/interests.h"
#include "broker/cluster/mesh/mesh.h"
#include "broker/cluster/mesh/peer_calls.h"
#include "broker/cluster/routing.h"
#include "common/base/clock.h"
#include "common/runtime/metrics.h"

namespace belfry {

// Carries publications and presence on the mesh's event lane, to the peers whose interests include
// their topics.
class MeshRouting final : public Routing {
 public:
  MeshRouting(Mesh& mesh, PeerCalls& calls, Scheduler& scheduler, Metrics& metrics);

  void Subscribe(const std::vector<Topic>& topics, Subscriber subscriber,
                 const std::function<void(const InterestHold&)>& ready) override;
  void Retain(const Topic& topic) override { interests_.Retain(topic, Subscriber::kSocket); }
  void Release(const Topic& topic) override { interests_.Release(topic, Subscriber::kSocket); }
  std::optional<TopicCount> CountOwnTopics() const override { return interests_.CountOwn(); }

  Demand DemandFor(const Topic& topic) const override;
  bool congested() const override { return mesh_.congested(); }
  void Forward(const std::vector<Topic>& topics, v1::Publication& publication, Duration timeout,
               const Peers::OnReplies& report) override;
  void ForwardPresence(const Topic& topic, const v1::PeerItem& item) override;

  void ReceiveEvents(const EventReceiver& receiver) override;
  void ReceivePresence(const PresenceReceiver& receiver) override;

  // What happens in the mesh.

  void OnOpened(BrokerId peer) { interests_.OnOpened(peer); }
  void OnClosed(BrokerId peer) { interests_.OnClosed(peer); }
  void OnEventsWaiting();
  // Announces a gap on every topic.
  void OnMissed() const { events_.missed_all(); }
  // Call this after each Mesh::Receive, since the message may have opened a peer's window.
  void OnMessageReceived();
  // Call this after each Mesh::Tick.
  void Tick();

  // What peers send.

  void OnPublication(BrokerId peer, v1::PeerItem& item);
  void OnMemberChange(BrokerId peer, const v1::MemberChange& change) const;
  void OnRoom(BrokerId peer, const v1::Room& room) const;
  void OnRoomsSent(BrokerId peer, uint64_t id) { interests_.OnRoomsSent(peer, id); }
  // `has_served` says whether this broker may have published events before it knew of `wants`.
  void OnWants(BrokerId peer, const v1::Wants& wants, bool has_served);
  void OnConfirmed(BrokerId peer, const v1::WantsConfirmed& confirmed);

  // Drops the callbacks that wait in Subscribe.
  void Clear() { interests_.Clear(); }

 private:
  Mesh& mesh_;
  PeerCalls& calls_;
  Scheduler& scheduler_;
  Interests interests_;
  EventReceiver events_;
  PresenceReceiver presence_;
  bool events_scheduled_ = false;

  Counter& received_counter_;
  uint64_t received_ = 0;  // Tick moves this to the counter, which is slow to update.

  // Forward keeps these between calls only so that their memory is used again.
  v1::PeerItem outgoing_;
  std::string encoded_;
  std::vector<uint64_t> keys_;
  std::vector<BrokerId> recipients_;
};

}  // namespace belfry
