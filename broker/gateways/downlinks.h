#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "belfry/v1/link.pb.h"
#include "broker/gateways/user_quotas.h"
#include "common/base/ids.h"
#include "common/base/text.h"
#include "common/rpc/item_queue.h"

namespace belfry {

// The queues of items for the linked gateways, and the flow control on them.
//
// Work is measured as weight: an item's bytes, plus a 64th of the bytes that the gateway will write
// to sockets for it. Counting bytes alone would let seconds of fan-out queue up in front of a
// reply. A gateway returns weight as credit when it has finished with it.
//
// - A gateway is sent at most its window of weight ahead of its credit.
// - While a working gateway has a window's worth unfinished, congested() holds publishers back.
// - A gateway that makes no progress for a second is stalled, and holds nobody back. Its queue then
//   grows, and when that is full the link must be cut.
// - A user who has a whole quota of unfinished weight on any working link is throttled.
class Downlinks {
 public:
  // How often Tick must be called. Counting ticks, not time, means that a broker which was itself
  // frozen blames no gateway.
  static constexpr std::chrono::milliseconds kTick{100};
  static constexpr int kStallTicks = 10;
  static constexpr uint64_t kMaxStalledWeight = uint64_t{64} << 20;
  static constexpr size_t kMaxBytes = size_t{256} << 20;

  // While this scope lasts, what is queued counts against `user`'s quota. The text must outlive it.
  class ChargeScope {
   public:
    ChargeScope(Downlinks& links, std::string_view user)
        : links_(links), outer_(std::exchange(links.payer_, user)) {}
    ~ChargeScope() { links_.payer_ = outer_; }
    ChargeScope(const ChargeScope&) = delete;
    ChargeScope& operator=(const ChargeScope&) = delete;

   private:
    Downlinks& links_;
    std::string_view outer_;
  };

  // `callback` is called when Throttled has a new answer for a user. It must not call back in.
  void OnThrottleChange(UserQuotas::OnChange callback) { on_throttle_ = std::move(callback); }

  // `on_change` is called when Take, Full or Superseded may have a new answer. It must not call
  // back in.
  void Add(uint64_t gateway, uint64_t window, std::function<void()> on_change);
  void Remove(uint64_t gateway);

  // Queues an item for the gateway of `to`, filling in its `connection`.
  void Send(ConnectionId to, v1::Down& item);
  // Tells the gateway that the socket, or the request for a ticket, is refused.
  void Refuse(ConnectionId id, v1::Refusal refusal);
  void SendToAll(v1::Down& item);
  // Queues an encoded item that `deliveries` frames will be made from.
  void Send(uint64_t gateway, std::string_view encoded, uint64_t deliveries);

  // The next ConnectResponse to write, if there is one and the window has room.
  std::optional<std::string> Take(uint64_t gateway);
  // Whether the queue is past its limit, so that the link must be cut.
  bool Full(uint64_t gateway) const;

  // The gateway has said this hello to another broker. If its link here began with an earlier
  // hello, that link is superseded, and must be cut.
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
  struct Downlink {
    uint64_t window;
    std::function<void()> on_change;
    UserQuotas quotas;
    ItemQueue queue;
    uint64_t unfinished = 0;  // Taken and not yet credited.
    int idle_ticks = 0;       // With work to do and no progress.

    uint64_t attempt_elsewhere = 0;

    bool stalled() const { return idle_ticks >= kStallTicks; }
  };

  void Changed(uint64_t gateway, const Downlink& link);
  void OnQuota(const std::string& user, bool full);

  UserQuotas::OnChange on_throttle_ = [](const std::string&, bool) {};
  std::string_view payer_;
  StringMap<uint32_t> throttled_;  // On how many links each such user has a whole quota.
  absl::node_hash_map<uint64_t, Downlink> links_;
  absl::flat_hash_set<uint64_t> congested_;
  std::string scratch_;
  uint64_t stalls_ = 0;
};

}  // namespace belfry
