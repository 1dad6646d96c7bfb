#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "belfry/v1/link.pb.h"
#include "common/base/text.h"
#include "common/protocol/topic.h"

namespace belfry {

// The backends that watch topics. Each has a mailbox with the rules of a socket's: events that do
// not fit are dropped, and once it has drained, each affected topic gets a gap.
//
// A burst is paced as a gateway paces it. While a watcher is behind, it is fed at most a fixed
// amount each tick, whatever its own speed, and one that has overflowed lately is not waited for.
class Watchers {
 public:
  static constexpr size_t kMailboxBytes = size_t{8} << 20;
  static constexpr size_t kPacedBytesPerTick = size_t{1600} << 10;

  using Id = uint64_t;

  // The first message is `ready`. `on_message` is called when an empty mailbox gains a message,
  // and must not call back in. `on_end` is called by EndAll.
  using OnEnd = std::function<void(const absl::Status&)>;
  Id Add(const std::vector<Topic>& topics, std::function<void()> on_message, OnEnd on_end);
  void Remove(Id id);
  // Removes every watcher, for a broker that has stopped serving.
  void EndAll(const absl::Status& why);

  struct Message {
    std::string bytes;  // A WatchResponse.
    bool more;
  };
  std::optional<Message> Take(Id id);

  bool Watched(std::string_view topic) const { return by_topic_.contains(topic); }
  void Offer(std::string_view topic, const v1::Publication& publication);
  void AnnounceGap(std::string_view topic);
  // On every topic.
  void AnnounceGaps();

  // Call every Downlinks::kTick.
  void Tick();
  // Whether publishers should wait.
  bool congested() const { return !behind_.empty(); }

 private:
  struct Watcher {
    std::vector<std::string> topics;
    std::function<void()> on_message;
    OnEnd on_end;
    std::deque<std::string> mailbox;
    size_t bytes = 0;
    size_t fed_while_behind = 0;  // In this tick.
    int slow_ticks = 0;
    StringSet missed;  // Not empty from an overflow until the mailbox has drained.

    void Push(std::string message);
  };

  void Offer(std::string_view topic, const v1::WatchResponse& response);

  Id last_id_ = 0;
  absl::node_hash_map<Id, Watcher> watchers_;
  StringMap<absl::flat_hash_set<Watcher*>> by_topic_;
  absl::flat_hash_set<const Watcher*> behind_;
};

}  // namespace belfry
