#pragma once

#include <map>
#include <memory>
#include <vector>

#include "broker/bus/replicator.h"
#include "broker/cluster/mesh.h"
#include "common/base/text.h"

namespace belfry {

// Which topics this broker wants, and which each of the others does.
//
// A topic is known by a key of 8 bytes, so that a broker can hold the others' millions. Topics that
// share a key are only sent to a broker that does not need them.
class Interests {
 public:
  using Use = Replicator::Use;

  struct Hooks {
    // A peer has been late to confirm this topic, so its events may have been missed.
    std::function<void(const Topic&)> missed;
    // Nothing here wants this presence topic any more.
    std::function<void(const std::string&)> room_dropped;
  };

  Interests(Mesh& mesh, Scheduler& scheduler, Hooks hooks)
      : mesh_(mesh), scheduler_(scheduler), hooks_(std::move(hooks)) {}

  // What this broker wants. Each Retain needs a Release.
  void Retain(const Topic& topic, Use use);
  void Release(const Topic& topic, Use use);
  // For topics that are retained. Calls `ready` once every lively peer has confirmed them, or after
  // half a second. For a presence topic it also waits, a few seconds at most, for their members.
  void Await(const std::vector<Topic>& topics, Use use, std::function<void()> ready);
  bool HasRoom(std::string_view topic) const { return rooms_.contains(topic); }
  // Counts the subscribed topics that no peer with an id below `self` has.
  Replicator::TopicCount CountOwn(BrokerId self) const;

  // What the peers want.
  class Wishes {
   public:
    bool Has(uint64_t key) const;
    bool HasSocket(uint64_t key) const { return keys_.contains(key); }

   private:
    friend class Interests;
    absl::flat_hash_set<uint64_t> keys_;
  };
  static uint64_t KeyOf(const Topic& topic, Use use = Use::kSocket);
  const std::map<BrokerId, Wishes>& peers() const { return peers_; }

  void OnOpened(BrokerId peer);
  void OnClosed(BrokerId peer);
  void OnWants(BrokerId peer, const v1::Wants& wants);
  void OnConfirmed(BrokerId peer, uint64_t id);
  void OnRoomsSent(BrokerId peer, uint64_t id);
  // Call every Mesh::kTick.
  void Tick();
  // Drops those who wait.
  void Clear() { requests_.clear(); }

 private:
  // An answer that peers owe, and those who wait for it.
  struct Debt {
    absl::flat_hash_set<BrokerId> peers;
    std::vector<std::function<void()>> waiters;
    bool overdue = false;  // Its waiters have gone ahead.
  };
  // Keys that have been added together, and that some peer has yet to answer.
  struct Request {
    std::vector<uint64_t> keys;
    std::vector<Topic> topics;  // Those that anybody has waited for.
    Debt confirmation;
    Debt members;
    int ticks = 0;
  };

  void Changed(uint64_t key);
  void Flush();
  // Lets the waiters go, or ends the request, if it is time.
  void Review(uint64_t id);

  Mesh& mesh_;
  Scheduler& scheduler_;
  Hooks hooks_;

  absl::flat_hash_map<uint64_t, uint32_t> holds_;  // By key.
  StringMap<uint32_t> rooms_;                      // Holds on presence topics.
  uint32_t subscribed_topics_ = 0;

  // Since the last flush. The request with `next_id_` is the one that is being filled.
  absl::flat_hash_set<uint64_t> changed_;
  StringSet changed_rooms_;
  uint64_t next_id_ = 1;
  std::map<uint64_t, Request> requests_;
  absl::flat_hash_map<uint64_t, uint64_t> request_of_;  // By key.

  std::map<BrokerId, Wishes> peers_;
};

}  // namespace belfry
