#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "absl/status/status.h"
#include "belfry/v1/bus.pb.h"
#include "belfry/v1/link.pb.h"
#include "common/base/text.h"
#include "common/protocol/topic.h"

namespace belfry {

// The backends that watch topics. Each has a mailbox with the same rules as a socket's: events that
// do not fit are dropped, and once the mailbox has drained, each affected topic gets a gap.
//
// A burst is paced, so that it does not overflow a healthy watcher. While a watcher is behind,
// publishers may give it kPacedBytesPerTick, whatever its own speed, and then wait for the next
// tick. They do not wait for a watcher that has overflowed in the last 30 s.
class Watchers {
 public:
  static constexpr size_t kMailboxBytes = size_t{8} << 20;
  static constexpr size_t kPacedBytesPerTick = size_t{1600} << 10;

  using Id = uint64_t;

  // The first message is `ready`. `on_message` is called when an empty mailbox gains a message,
  // and must not call back in. `on_end` is called by EndAll and EndIf.
  using OnEnd = std::function<void(const absl::Status&)>;
  Id Add(const std::vector<Topic>& topics, std::function<void()> on_message, OnEnd on_end);
  void Remove(Id id);
  // Removes every watcher, for a broker that has stopped serving.
  void EndAll(const absl::Status& why);
  // Removes each watcher that has a topic for which `check` fails.
  void EndIf(const std::function<absl::Status(const Topic&)>& check);

  struct Outgoing {
    std::string bytes;  // A WatchResponse.
    bool more;          // Another is waiting behind it.
  };
  std::optional<Outgoing> Take(Id id);

  bool Watched(std::string_view topic) const { return by_topic_.contains(topic); }
  void Offer(std::string_view topic, const v1::Publication& publication);
  void AnnounceGap(std::string_view topic);
  // Announces one on every watched topic.
  void AnnounceGaps();

  // Call every Downlinks::kTick.
  void Tick();
  // Whether publishers should wait.
  bool congested() const { return !behind_.empty(); }

 private:
  struct Watcher {
    std::vector<Topic> topics;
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
