#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "belfry/v1/link.pb.h"
#include "broker/access/permit.h"
#include "broker/access/permits.h"
#include "broker/auth/ticket_exchange.h"
#include "broker/cluster/routing.h"
#include "broker/gateways/downlinks.h"
#include "broker/gateways/user_throttle.h"
#include "broker/moderation/review_queue.h"
#include "broker/presence/presence.h"
#include "broker/publish/publish_scheduler.h"
#include "broker/sockets/commands/command_group.h"
#include "broker/sockets/commands/command_runner.h"
#include "broker/sockets/commands/waiting_bytes.h"
#include "broker/sockets/refresher.h"
#include "broker/sockets/registry/registry.h"
#include "broker/sockets/sockets.h"
#include "common/base/ids.h"
#include "common/base/text.h"
#include "common/protocol/topic.h"

namespace belfry {

// Decides when each socket's commands run. When a group of commands arrives, its gates and the
// other brokers are asked at once, and then the moderator. It runs, whole, when they have answered
// and the socket's earlier groups have run. Three things make a group wait longer:
//
// - Its user is throttled. The user's sockets then take turns.
// - It makes work for gateways while they are at capacity. Such groups wait in two lanes, one for
//   publishing and one for presence. Each lane takes turns with the backends as a single publisher,
//   so a crowd that enters one room holds nobody else up.
// - It restores a presence topic after a lost link. Restorations are gathered for up to 0.8 s and
//   then run together, so the members who stayed get one gap, and not a join for each socket.
class CommandQueue {
 public:
  struct Parts {
    const TopicRules& rules;
    const Registry& registry;
    Refresher& refresher;
    Permits& permits;
    ReviewQueue& reviews;
    TicketExchange& tickets;
    CommandRunner& runner;
    Sockets& sockets;
    Presence& presence;
    PublishScheduler& scheduler;
    Routing& routing;
    bool has_peers;
    Downlinks& downlinks;
    UserThrottle& throttle;
    WaitingBytes& waiting_bytes;
  };

  explicit CommandQueue(const Parts& parts);

  void Add(ConnectionId id, const std::shared_ptr<const v1::Commands>& commands);

  // The client has gone. What it has published still goes out, and its other commands are dropped.
  // Then the socket is closed, in the user's turn, since leaving presence topics is work too.
  void Close(ConnectionId id, const std::string& reason);

  // A backend has taken `topic` from the socket. Until the gateway confirms that, it may still try
  // to restore the backend's subscription, which would pass no gate. Such an attempt is refused.
  void Withdraw(ConnectionId id, const std::string& topic);
  void ConfirmWithdrawal(ConnectionId id, const std::string& topic);

  // The commands that wait will run under the new rules. One whose gate has changed since it was
  // asked is answered as unavailable.
  void OnNamespacesChanged();

  // Call every Downlinks::kTick.
  void Tick();

 private:
  // What a group waits for once its gates have answered. The first two are the lanes. A group that
  // has several of these waits for the first.
  enum class Wait : uint8_t { kPublishing, kPresence, kRestoration, kNothing };

  struct WaitingGroup {
    CommandGroup group;
    // If set, the group is empty, is the socket's last, and stands for its close.
    std::optional<std::string> close_reason;
    Wait wait = Wait::kNothing;
    size_t open_questions = 0;
    bool review_due = false;  // The moderator is to be asked, once no question is open.
    uint64_t arrival_tick = 0;
    // Set once it waits. Its questions share the reservation, since they may outlive the group.
    std::shared_ptr<WaitingBytes::Reservation> reservation;
  };
  using GroupPtr = std::shared_ptr<WaitingGroup>;

  struct SocketQueue {
    std::list<GroupPtr> groups;
    bool parked = false;  // It is in a lane, among the restorations, or among the throttled.
  };

  // A socket in one of those lists. The entry lapses when the socket closes, even if its gateway
  // restores the same id later.
  struct Parked {
    ConnectionId id;
    std::weak_ptr<WaitingGroup> first_group;
  };

  static Wait WaitFor(const PreparedCommand& prepared);
  // The user whom the socket's work is charged to. Each guest counts as a user.
  std::string PayerOf(ConnectionId id) const;
  void Reserve(ConnectionId id, WaitingGroup& waiting);

  // Counts a question as open, and returns the callback for its answer. That passes the answer to
  // `take`, unless the socket has closed.
  template <typename Take>
  auto Await(ConnectionId id, const GroupPtr& waiting, Take take);
  void Ask(ConnectionId id, const GroupPtr& waiting, PreparedCommand& prepared);
  void AskPermit(ConnectionId id, const GroupPtr& waiting, PreparedCommand& prepared,
                 const Permits::Handle& permit, Permit::Need need);
  void AskRefresh(ConnectionId id, const GroupPtr& waiting, PreparedCommand& prepared);
  void AskModerator(ConnectionId id, const GroupPtr& waiting);
  void SubscribeAtPeers(ConnectionId id, const GroupPtr& waiting);

  bool MustWait(const WaitingGroup& waiting) const;
  // Runs the socket's groups until one must wait.
  void Advance(ConnectionId id);
  void Unpark(ConnectionId id);
  void RunFirst(ConnectionId id, SocketQueue& queue);
  void EnterLane(Wait lane, const Parked& socket);
  void OnThrottleLifted(const std::string& user);
  void RunRestorations();

  Parts parts_;
  absl::flat_hash_map<ConnectionId, SocketQueue> queues_;
  absl::flat_hash_map<ConnectionId, StringSet> withdrawn_;
  std::array<std::deque<Parked>, 2> lanes_;
  StringMap<std::deque<Parked>> throttled_;  // By payer.
  std::vector<Parked> restorations_;
  uint64_t first_restoration_tick_ = 0;
  uint64_t last_restoration_tick_ = 0;
  uint64_t ticks_ = 0;
};

}  // namespace belfry
