#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "belfry/v1/link.pb.h"
#include "broker/gateways/user_quotas.h"
#include "common/base/ids.h"
#include "common/rpc/item_queue.h"

namespace belfry {

// What each gateway has yet to be sent, and whether publishers must wait for it.
//
// Work is measured as weight: an item's bytes, plus a part of the bytes that its sockets will be
// sent. Counting bytes alone would let seconds of fan-out queue up in front of a subscribe reply.
//
// - A gateway is sent at most its window ahead of its credit.
// - While a working gateway has a window's worth unfinished, congested() holds publishers back.
// - One that makes no progress for a second is stalled and holds nobody back. Its queue then
//   grows, and when that is full the link must be cut.
// - A user who has caused a whole share of any working link's unfinished weight is throttled.
class Downlinks {
 public:
  // How often Tick must be called. Counting ticks, not time, means that a broker which was itself
  // frozen blames no gateway.
  static constexpr std::chrono::milliseconds kTick{100};
  static constexpr int kStallTicks = 10;
  static constexpr uint64_t kMaxStalledWeight = uint64_t{64} << 20;
  static constexpr size_t kMaxBytes = size_t{256} << 20;

  // While one of these lives, `user` pays for what is sent. The text must outlive it.
  class Charge {
   public:
    Charge(Downlinks& links, std::string_view user)
        : links_(links), outer_(std::exchange(links.payer_, user)) {}
    ~Charge() { links_.payer_ = outer_; }
    Charge(const Charge&) = delete;
    Charge& operator=(const Charge&) = delete;

   private:
    Downlinks& links_;
    std::string_view outer_;
  };

  // `on_throttle` is called when Throttled has a new answer.
  explicit Downlinks(UserShares::OnChange on_throttle) : on_throttle_(std::move(on_throttle)) {}

  // `on_change` is called when Take, Full or Superseded may have a new answer. It must not call
  // back in.
  void Add(uint64_t gateway, uint64_t window, std::function<void()> on_change);
  void Remove(uint64_t gateway);

  // Queues an item for the gateway of `to`, filling in its `connection`.
  void Send(ConnectionId to, v1::Down& item);
  void Refuse(ConnectionId id, v1::Refusal refusal);
  void SendToAll(v1::Down& item);
  // Queues an encoded item that `deliveries` frames will be made from.
  void Send(uint64_t gateway, std::string_view encoded, uint64_t deliveries);

  // The next ConnectResponse to write, if there is one and the window has room.
  std::optional<std::string> Take(uint64_t gateway);
  bool Full(uint64_t gateway) const;

  // Another broker has had this hello. A link that began with an earlier one must be cut.
  void Supersede(const v1::GatewayHello& hello);
  bool Superseded(const v1::GatewayHello& hello) const {
    return hello.attempt() < links_.at(hello.boot_id()).attempt_elsewhere;
  }

  void Credit(uint64_t gateway, const v1::Credit& credit);
  void Tick();

  struct Totals {
    size_t bytes = 0;
    size_t working_bytes = 0;  // For the links that have not stalled.
    size_t stalled = 0;
  };
  Totals Backlog() const;
  uint64_t stalls() const { return stalls_; }

  bool congested() const { return !congested_.empty(); }
  bool Throttled(std::string_view user) const {
    return !throttled_.empty() && throttled_.contains(user);
  }
  size_t throttled_users() const { return throttled_.size(); }
  bool Has(uint64_t gateway) const { return links_.contains(gateway); }
  size_t size() const { return links_.size(); }

 private:
  struct Link {
    uint64_t window;
    std::function<void()> on_change;
    UserShares shares;
    ItemQueue queue;
    uint64_t unfinished = 0;  // Taken and not yet credited.
    int idle_ticks = 0;       // With work to do and no progress.

    uint64_t attempt_elsewhere = 0;

    bool stalled() const { return idle_ticks >= kStallTicks; }
  };

  void Changed(uint64_t gateway, const Link& link);
  void OnShare(const std::string& user, bool full);

  UserShares::OnChange on_throttle_;
  std::string_view payer_;
  StringMap<uint32_t> throttled_;  // On how many links each such user has a whole share.
  absl::node_hash_map<uint64_t, Link> links_;
  absl::flat_hash_set<uint64_t> congested_;
  std::string scratch_;
  uint64_t stalls_ = 0;
};

}  // namespace belfry
