// The rules:
//
// 1. A session opens with a list of all the broker's interests. After that only changes are sent,
//    and those of one turn of the loop go together.
// 2. A new interest is ready once every responsive peer has confirmed it, and has sent its members
//    if the topic has presence. An interest that has been confirmed already is ready at once.
// 3. Nobody waits for an unresponsive peer, or for any peer beyond a limit. If that peer confirms
//    later, the topic gets a gap, since the peer may have published on it in the meantime.
// 4. The end of a session voids the peer's interests and the confirmations that it owes. The gap
//    that follows a lost session covers those.

#include "broker/cluster/mesh/interests.h"

#include <xxhash.h>

#include <algorithm>
#include <iterator>
#include <memory>

namespace belfry {
namespace {

constexpr int kKeysPerItem = 30'000;
constexpr int kRoomsPerItem = 1000;
constexpr uint32_t kSampledTopics = 20'000;

// A key's last two bits say why it is wanted, which lets Stats count topics.
constexpr uint64_t kSubscribed = 0;
constexpr uint64_t kWatched = 1;
constexpr uint64_t kAutomatic = 2;
constexpr uint64_t kReasonMask = 3;

}  // namespace

uint64_t Interests::KeyOf(const Topic& topic, Subscriber subscriber) {
  const bool connection = topic.kind == TopicKind::kConnection;
  const bool automatic = connection || topic.automatic();
  // A user's two topics share a key, and so do all the connections of a gateway.
  const std::string_view name = connection  ? topic.subject().substr(0, topic.subject().find('-'))
                                : automatic ? topic.subject()
                                            : topic.name;
  const uint64_t hash = XXH3_64bits_withSeed(name.data(), name.size(), connection ? 2 : automatic);
  return (hash & ~kReasonMask) | (automatic ? kAutomatic : 0) |
         (subscriber == Subscriber::kWatcher ? kWatched : 0);
}

bool PeerInterests::Has(uint64_t key) const {
  return HasSocket(key) || keys_.contains(key | kWatched);
}

void PeerInterests::Update(const v1::Wants& wants) {
  keys_.insert(wants.added().begin(), wants.added().end());
  for (const uint64_t key : wants.dropped()) keys_.erase(key);
}

// This broker's interests.

void Interests::Retain(const Topic& topic, Subscriber subscriber) {
  const uint64_t key = KeyOf(topic, subscriber);
  // The key may be held already, from before the topic's namespace had presence.
  const bool new_room = topic.space.presence && rooms_[topic.name]++ == 0;
  const bool new_key = holds_[key]++ == 0;
  if (!new_key && !new_room) return;
  subscribed_topics_ += new_key && (key & kReasonMask) == kSubscribed ? 1 : 0;
  MarkChanged(key);
  if (topic.space.presence) changed_rooms_.insert(topic.name);
  if (std::exchange(request_of_[key], next_id_) != next_id_) {
    requests_[next_id_].keys.push_back(key);
  }
}

void Interests::Release(const Topic& topic, Subscriber subscriber) {
  const uint64_t key = KeyOf(topic, subscriber);
  if (topic.space.presence && --rooms_[topic.name] == 0) {
    rooms_.erase(topic.name);
    changed_rooms_.insert(topic.name);
    MarkChanged(key);
  }
  if (--holds_[key] > 0) return;
  holds_.erase(key);
  subscribed_topics_ -= (key & kReasonMask) == kSubscribed ? 1 : 0;
  MarkChanged(key);
}

void Interests::Await(const std::vector<Topic>& topics, Subscriber subscriber,
                      std::function<void()> ready) {
  const auto open = std::make_shared<size_t>(1);
  const auto count_down = [open, ready = std::move(ready)] {
    if (--*open == 0) ready();
  };
  for (const Topic& topic : topics) {
    const auto found = request_of_.find(KeyOf(topic, subscriber));
    if (found == request_of_.end()) continue;
    InterestRequest& request = requests_.at(found->second);
    request.topics.push_back(topic);
    for (AwaitedAck* ack : {&request.confirmation, &request.members}) {
      if (ack->overdue || (ack == &request.members && !topic.space.presence)) continue;
      ++*open;
      ack->waiters.emplace_back(count_down);
    }
  }
  count_down();
}

void Interests::MarkChanged(uint64_t key) {
  if (changed_.empty()) scheduler_.After({}, [this] { Flush(); });
  changed_.insert(key);
}

void Interests::Flush() {
  v1::PeerItem item;
  v1::Wants& wants = *item.mutable_wants();
  for (const uint64_t key : std::exchange(changed_, {})) {
    holds_.contains(key) ? wants.add_added(key) : wants.add_dropped(key);
  }
  for (const std::string& room : std::exchange(changed_rooms_, {})) {
    rooms_.contains(room) ? wants.add_rooms(room) : room_dropped_(room);
  }
  const auto request = requests_.find(next_id_);
  if (request != requests_.end()) wants.set_id(next_id_++);
  for (const BrokerId peer : mesh_.OpenPeers()) {
    mesh_.Send(peer, PeerLane::kControl, item);
    if (wants.id() == 0) continue;
    request->second.confirmation.peers.insert(peer);
    if (!wants.rooms().empty()) request->second.members.peers.insert(peer);
  }
  if (wants.id() != 0) Review(wants.id());
}

void Interests::OnConfirmed(BrokerId peer, uint64_t id) {
  const auto found = requests_.find(id);
  if (found == requests_.end() || found->second.confirmation.peers.erase(peer) == 0) return;
  if (found->second.confirmation.overdue) {
    StringSet told;
    for (const Topic& topic : found->second.topics) {
      if (told.insert(topic.name).second) missed_(topic);
    }
  }
  Review(id);
}

// Late members need no gap, since subscribers are told of each change in the list.
void Interests::OnRoomsSent(BrokerId peer, uint64_t id) {
  const auto found = requests_.find(id);
  if (found != requests_.end() && found->second.members.peers.erase(peer) > 0) Review(id);
}

void Interests::Review(uint64_t id) {
  const auto found = requests_.find(id);
  if (found == requests_.end() || id == next_id_) return;
  InterestRequest& request = found->second;
  const auto responsive = [this](BrokerId peer) { return mesh_.IsResponsive(peer); };
  std::vector<std::function<void()>> waiters;
  for (const auto& [ack, limit] :
       {std::pair(&request.confirmation, mesh_.tuning().confirmation_ticks),
        std::pair(&request.members, mesh_.tuning().members_ticks)}) {
    if (request.ticks < limit && std::ranges::any_of(ack->peers, responsive)) continue;
    ack->overdue = true;
    std::ranges::move(std::exchange(ack->waiters, {}), std::back_inserter(waiters));
  }
  if (request.confirmation.peers.empty() && request.members.peers.empty()) {
    for (const uint64_t key : request.keys) {
      const auto owner = request_of_.find(key);
      if (owner != request_of_.end() && owner->second == id) request_of_.erase(owner);
    }
    requests_.erase(found);
  }
  for (const auto& waiter : waiters) waiter();
}

void Interests::Tick() {
  std::vector<uint64_t> ids;
  for (auto& [id, request] : requests_) {
    ++request.ticks;
    ids.push_back(id);
  }
  for (const uint64_t id : ids) Review(id);
}

Routing::TopicCount Interests::CountOwn() const {
  const auto lower_end = peers_.lower_bound(mesh_.self());
  if (lower_end == peers_.begin()) return {subscribed_topics_, false};
  uint64_t seen = 0;
  uint64_t own = 0;
  // The order of a hash table makes the first entries a fair sample.
  for (const auto& [key, holds] : holds_) {
    if ((key & kReasonMask) != kSubscribed) continue;
    if (seen == kSampledTopics) {
      return {static_cast<uint32_t>(own * subscribed_topics_ / seen), true};
    }
    ++seen;
    own += std::none_of(peers_.begin(), lower_end,
                        [wanted = key](const auto& peer) { return peer.second.HasSocket(wanted); });
  }
  return {static_cast<uint32_t>(own), false};
}

// Sessions.

void Interests::OnOpened(BrokerId peer) {
  peers_[peer] = {};
  v1::PeerItem item;
  v1::Wants& wants = *item.mutable_wants();
  const auto send = [&] {
    mesh_.Send(peer, PeerLane::kControl, item);
    wants.Clear();
  };
  for (const auto& [key, holds] : holds_) {
    wants.add_added(key);
    if (wants.added_size() == kKeysPerItem) send();
  }
  for (const auto& [room, holds] : rooms_) {
    wants.add_rooms(room);
    if (wants.rooms_size() == kRoomsPerItem) send();
  }
  wants.set_complete(true);
  for (const BrokerId other : mesh_.OpenPeers()) wants.add_peers(other);
  send();
}

void Interests::OnClosed(BrokerId peer) {
  peers_.erase(peer);
  for (auto& [id, request] : requests_) {
    request.confirmation.peers.erase(peer);
    request.members.peers.erase(peer);
  }
}

}  // namespace belfry
