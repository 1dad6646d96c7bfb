#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "belfry/v1/peer.pb.h"
#include "broker/cluster/mesh/mesh.h"
#include "broker/cluster/routing.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/protocol/topic.h"

namespace belfry {

// The keys of the topics that one peer has an interest in.
class PeerInterests {
 public:
  // Both take the key that Interests::KeyOf gives for a socket. Has also counts watchers.
  bool Has(uint64_t key) const;
  bool HasSocket(uint64_t key) const { return keys_.contains(key); }

  void Update(const v1::Wants& wants);

 private:
  absl::flat_hash_set<uint64_t> keys_;
};

// Tracks which topics this broker has an interest in, tells its peers, and records their interests.
// interests.cc opens with the rules.
//
// A topic is known by a key of 8 bytes, so that a broker can hold its peers' millions. If two
// topics share a key, the only harm is that a broker is sent events that it does not need.
class Interests {
 public:
  using Subscriber = Routing::Subscriber;

  Interests(Mesh& mesh, Scheduler& scheduler) : mesh_(mesh), scheduler_(scheduler) {}

  static uint64_t KeyOf(const Topic& topic, Subscriber subscriber = Subscriber::kSocket);

  // Set both handlers before the first Retain.

  // `handle` is called when a peer has confirmed a topic late, so that events may have been missed.
  void OnMissed(std::function<void(const Topic&)> handle) { missed_ = std::move(handle); }
  // `handle` is called when this broker's interest in a presence topic has ended.
  void OnRoomDropped(std::function<void(const std::string&)> handle) {
    room_dropped_ = std::move(handle);
  }

  // This broker's interests.

  // Each Retain needs one Release.
  void Retain(const Topic& topic, Subscriber subscriber);
  void Release(const Topic& topic, Subscriber subscriber);
  // Calls `ready` once every responsive peer has confirmed `topics`, which must be retained, and
  // has sent its members of those that have presence. The transport's tuning limits both waits.
  void Await(const std::vector<Topic>& topics, Subscriber subscriber, std::function<void()> ready);
  // Whether this broker has an interest in a presence topic.
  bool HasRoom(std::string_view topic) const { return rooms_.contains(topic); }
  // Counts the topics that sockets subscribe to here and at no peer with a lower id.
  Routing::TopicCount CountOwn() const;

  // The interests of each peer whose session is open.
  const std::map<BrokerId, PeerInterests>& peers() const { return peers_; }

  // What happens in the mesh.

  void OnOpened(BrokerId peer);
  void OnClosed(BrokerId peer);
  void OnWants(BrokerId peer, const v1::Wants& wants) { peers_.at(peer).Update(wants); }
  void OnConfirmed(BrokerId peer, uint64_t id);
  void OnRoomsSent(BrokerId peer, uint64_t id);
  // Call this after each Mesh::Tick.
  void Tick();

  // Drops the callbacks that wait in Await.
  void Clear() { requests_.clear(); }

 private:
  struct AwaitedAck {
    absl::flat_hash_set<BrokerId> peers;  // Those that have yet to send it.
    std::vector<std::function<void()>> waiters;
    bool overdue = false;  // The waiters have been called without it.
  };
  // Keys that were added together, and that some peer has yet to acknowledge.
  struct InterestRequest {
    std::vector<uint64_t> keys;
    std::vector<Topic> topics;  // The topics that Await has been called for.
    AwaitedAck confirmation;
    AwaitedAck members;
    int ticks = 0;
  };

  void MarkChanged(uint64_t key);
  // Tells the peers of the keys that have changed.
  void Flush();
  // Calls a request's waiters if their wait is over, and ends the request if every peer has
  // answered.
  void Review(uint64_t id);

  Mesh& mesh_;
  Scheduler& scheduler_;
  std::function<void(const Topic&)> missed_;
  std::function<void(const std::string&)> room_dropped_;

  absl::flat_hash_map<uint64_t, uint32_t> holds_;  // How often each key is retained.
  StringMap<uint32_t> rooms_;                      // How often each presence topic is retained.
  uint32_t subscribed_topics_ = 0;

  // These two hold what has changed since the last flush.
  absl::flat_hash_set<uint64_t> changed_;
  StringSet changed_rooms_;
  uint64_t next_id_ = 1;  // The id of the request that the next flush will send.
  std::map<uint64_t, InterestRequest> requests_;
  absl::flat_hash_map<uint64_t, uint64_t> request_of_;  // The unanswered request for each key.

  std::map<BrokerId, PeerInterests> peers_;
};

}  // namespace belfry
