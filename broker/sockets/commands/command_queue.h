#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <list>
#include <memory>
#include <vector>

#include "belfry/v1/link.pb.h"
#include "broker/sockets/commands/command_runner.h"
#include "broker/publish/publish_scheduler.h"
#include "broker/sockets/commands/waiting_bytes.h"

namespace belfry {

// Decides when each socket's groups of commands run. Gates and other brokers are asked as soon as a
// group arrives. It runs, whole, once they have answered and the socket's earlier groups have run.
// Some groups wait longer:
//
// - All of a user's groups wait while the user is throttled, on this broker's links or another's.
//   The user's sockets then take turns.
// - One that makes work for gateways waits while they are at capacity. Publishing has one lane and
//   presence another, and a lane takes turns with backends as a single publisher, so a crowd
//   entering one room holds nobody else up.
// - One that restores presence after a lost link waits for the rest of its replay. The wave then
//   enters at once, and those who were there get one gap instead of a join for each.
class CommandQueue {
 public:
  struct Parts {
    const TopicRules& rules;
    Permits& permits;
    const Registry& registry;
    const Refresher& refresher;
    GroupRunner& runner;
    Publisher& publisher;
    Intake& intake;
    Replicator& replicator;
    Downlinks& downlinks;
    WaitingBytes& waiting_bytes;
  };

  explicit CommandQueue(const Parts& parts) : parts_(parts) {}

  void Add(ConnectionId id, const std::shared_ptr<const v1::Commands>& commands);

  // The client has gone. What it has published still goes out, and the rest of its commands are
  // dropped. Then `close` is called, in the user's turn, since leaving rooms is work too.
  void Close(ConnectionId id, std::function<void()> close);
  // Must be called when a socket leaves the registry.
  void Forget(ConnectionId id);

  // The user may no longer be throttled.
  void Resume(const std::string& user);

  // A backend has taken `topic` from the socket. A backend's subscription skips gates, so a
  // restoration of it must fail if it waits here, or arrives before the gateway has heard.
  void Withdraw(ConnectionId id, const std::string& topic);
  // The gateway has heard.
  void ConfirmWithdrawal(ConnectionId id, const std::string& topic);

  // Call every Downlinks::kTick.
  void Tick();

 private:
  // What a group waits for once its gates have answered. The first two are lanes.
  enum class Wait : uint8_t { kPublishing, kPresence, kWave, kNothing };

  struct Pending {
    Group group;
    std::function<void()> close;  // If set, the group is empty, and is the socket's last.
    Wait wait = Wait::kNothing;
    size_t open_questions = 0;
    uint64_t arrival_tick = 0;
    // Set once it waits. Its questions share it, since they may outlive it.
    std::shared_ptr<WaitingBytes::Reservation> reservation;
  };

  struct Queue {
    std::list<std::shared_ptr<Pending>> groups;
    bool listed = false;  // In a lane, in the wave, or among the throttled.
  };

  // A socket's place in one of those lists. It lapses when the socket closes, though its id may be
  // replayed.
  struct Place {
    ConnectionId id;
    std::weak_ptr<Pending> first;
  };

  static Wait WaitFor(const Group::Step& step);
  // Whom the socket's work is charged to. Each guest counts as a user.
  std::string PayerOf(ConnectionId id) const;
  bool Throttled(std::string_view payer) const;
  void Reserve(ConnectionId id, Pending& pending);

  // Counts a question as open, and returns what to call with its answer. `take` is skipped if the
  // socket has closed.
  template <typename Take>
  auto Await(ConnectionId id, const std::shared_ptr<Pending>& pending, Take take);
  void AskPermit(ConnectionId id, const std::shared_ptr<Pending>& pending, Group::Step& step,
                 const Permits::Handle& permit, Permit::Need need);
  void AskRefresh(ConnectionId id, const std::shared_ptr<Pending>& pending, Group::Step& step);
  void AskOtherBrokers(ConnectionId id, const std::shared_ptr<Pending>& pending);
  void Ask(ConnectionId id, const std::shared_ptr<Pending>& pending, Group::Step& step);
  bool MustWait(const Pending& pending) const;
  void Advance(ConnectionId id);
  void Unlist(ConnectionId id);
  void RunFirst(ConnectionId id, Queue& queue);
  void EnterLane(Wait lane, const Place& place);
  void ReleaseWave();

  Parts parts_;
  absl::flat_hash_map<ConnectionId, Queue> queues_;
  absl::flat_hash_map<ConnectionId, StringSet> withdrawn_;
  std::array<std::deque<Place>, 2> lanes_;
  StringMap<std::deque<Place>> throttled_;  // By payer.
  std::vector<Place> wave_;
  uint64_t wave_first_tick_ = 0;
  uint64_t wave_last_tick_ = 0;
  uint64_t ticks_ = 0;
};

}  // namespace belfry
