#include "broker/cluster/mesh/mesh_routing.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "common/rpc/item_queue.h"

namespace belfry {

MeshRouting::MeshRouting(Mesh& mesh, PeerCalls& calls, Scheduler& scheduler, Metrics& metrics)
    : mesh_(mesh),
      calls_(calls),
      scheduler_(scheduler),
      interests_(mesh, scheduler),
      received_counter_(metrics.AddCounter("belfry_broker_peer_publications_total",
                                           "Publications from other brokers.")) {}

void MeshRouting::ReceiveEvents(const EventReceiver& receiver) {
  events_ = receiver;
  interests_.OnMissed(receiver.missed);
}

void MeshRouting::ReceivePresence(const PresenceReceiver& receiver) {
  presence_ = receiver;
  interests_.OnRoomDropped(receiver.forget);
}

void MeshRouting::Tick() {
  interests_.Tick();
  received_counter_.Increment(static_cast<double>(std::exchange(received_, 0)));
}

// Interests.

void MeshRouting::Subscribe(const std::vector<Topic>& topics, Subscriber subscriber,
                            const std::function<void(const InterestHold&)>& ready) {
  for (const Topic& topic : topics) interests_.Retain(topic, subscriber);
  const InterestHold hold([this, topics, subscriber] {
    for (const Topic& topic : topics) interests_.Release(topic, subscriber);
  });
  interests_.Await(topics, subscriber, [hold, ready] { ready(hold); });
}

void MeshRouting::OnWants(BrokerId peer, const v1::Wants& wants, bool has_served) {
  interests_.OnWants(peer, wants);
  v1::PeerItem item;
  for (const std::string& topic : wants.rooms()) {
    *item.mutable_room() = presence_.list_members(topic);
    mesh_.Send(peer, PeerLane::kEvents, item);
  }
  for (const BrokerId other : wants.peers()) mesh_.AddPeer(other);
  if (wants.id() == 0 && !wants.complete()) return;
  item.mutable_confirmed()->set_id(wants.id());
  item.mutable_confirmed()->set_complete(wants.complete());
  item.mutable_confirmed()->set_missed(wants.complete() && has_served);
  mesh_.Send(peer, PeerLane::kControl, item);
  if (wants.id() == 0 || wants.rooms().empty()) return;
  item.set_rooms_sent(wants.id());
  mesh_.Send(peer, PeerLane::kEvents, item);
}

void MeshRouting::OnConfirmed(BrokerId peer, const v1::WantsConfirmed& confirmed) {
  if (!confirmed.complete()) return interests_.OnConfirmed(peer, confirmed.id());
  if (confirmed.missed()) OnMissed();
  mesh_.MarkSynced(peer);
}

// Sending.

Routing::Demand MeshRouting::DemandFor(const Topic& topic) const {
  const uint64_t key = Interests::KeyOf(topic);
  Demand demand{.wanted = !mesh_.synced()};
  for (const auto& [peer, interests] : interests_.peers()) {
    demand.wanted |= interests.Has(key);
    demand.brokers += interests.HasSocket(key) ? 1 : 0;
  }
  return demand;
}

void MeshRouting::Forward(const std::vector<Topic>& topics, v1::Publication& publication,
                          Duration timeout, const Peers::OnReplies& report) {
  keys_.clear();
  for (const Topic& topic : topics) keys_.push_back(Interests::KeyOf(topic));
  recipients_.clear();
  for (const auto& [peer, interests] : interests_.peers()) {
    const auto wanted = std::bind_front(&PeerInterests::Has, &interests);
    if (std::ranges::any_of(keys_, wanted)) recipients_.push_back(peer);
  }
  if (recipients_.empty()) {
    if (report) report({.partial = !mesh_.synced()});
    return;
  }
  outgoing_.set_call(report ? calls_.Begin(recipients_, !mesh_.synced(), timeout, report) : 0);
  // The peer must give up on its gateways first, or its whole report would be lost.
  outgoing_.set_patience_millis(report ? timeout * 9 / 10 / std::chrono::milliseconds(1) : 0);
  v1::Publication& borrowed = *outgoing_.mutable_publication();
  borrowed.Swap(&publication);
  for (const BrokerId peer : recipients_) {
    // Each peer is sent only the topics that it wants, so with one topic one encoding serves all.
    if (keys_.size() > 1 || peer == recipients_.front()) {
      const PeerInterests& interests = interests_.peers().at(peer);
      borrowed.clear_topics();
      for (size_t i = 0; i < keys_.size(); ++i) {
        if (interests.Has(keys_[i])) borrowed.add_topics(topics[i].name);
      }
      ItemQueue::Encode(outgoing_, encoded_);
    }
    mesh_.Send(peer, PeerLane::kEvents, encoded_);
  }
  borrowed.Swap(&publication);
}

void MeshRouting::ForwardPresence(const Topic& topic, const v1::PeerItem& item) {
  const uint64_t key = Interests::KeyOf(topic);
  for (const auto& [peer, interests] : interests_.peers()) {
    if (interests.Has(key)) mesh_.Send(peer, PeerLane::kEvents, item);
  }
}

// Receiving.

// The peer's credit counts from the mesh's next flush, which is deferred already.
void MeshRouting::OnMessageReceived() {
  scheduler_.After({}, [this] { events_.uncongested(); });
}

void MeshRouting::OnEventsWaiting() {
  if (std::exchange(events_scheduled_, true)) return;
  events_.schedule([this] {
    events_scheduled_ = !mesh_.HandleEvents(events_.has_room);
    return !events_scheduled_;
  });
}

void MeshRouting::OnPublication(BrokerId peer, v1::PeerItem& item) {
  ++received_;
  std::function<void(const v1::PublishResponse&)> report;
  if (item.call() != 0) {
    report = [this, peer, call = item.call()](const v1::PublishResponse& published) {
      v1::Reply reply;
      *reply.mutable_published() = published;
      calls_.SendReply(peer, call, std::move(reply));
    };
  }
  events_.deliver(*item.mutable_publication(), std::chrono::milliseconds(item.patience_millis()),
                  report);
}

void MeshRouting::OnMemberChange(BrokerId peer, const v1::MemberChange& change) const {
  if (interests_.HasRoom(change.topic())) presence_.member_changed(peer, change);
}

void MeshRouting::OnRoom(BrokerId peer, const v1::Room& room) const {
  if (interests_.HasRoom(room.topic())) presence_.members_replaced(peer, room);
}

}  // namespace belfry
