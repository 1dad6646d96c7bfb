#include "broker/sockets/commands/command_queue.h"

#include <algorithm>
#include <functional>
#include <utility>
#include <variant>

#include "common/protocol/link_terms.h"

namespace belfry {
namespace {

// Gathering restorations ends with a whole tick in which none came, or after this many ticks.
constexpr uint64_t kMaxGatheringTicks = 8;
// About what a waiting command holds beyond its own text, its gate's question included.
constexpr size_t kBytesPerCommand = 768;

// An unsubscribe and a restoration are never refused for a user's backlog. They only keep the
// broker in step with the gateway, and their number is bounded.
bool MayBeRefused(const v1::Command& command) {
  return !command.has_unsubscribe() && !command.subscribe().restored();
}

// Gives a group its own copy of its commands, which otherwise keep a whole message of the link.
void Detach(CommandGroup& group) {
  const auto copy = std::make_shared<v1::Commands>(*group.message);
  for (int i = 0; PreparedCommand & prepared : group.commands) {
    v1::Command& command = *copy->mutable_commands(i++);
    if (prepared.rate_limited && command.has_publish()) command.clear_publish();
    prepared.command = &command;
  }
  group.message = copy;
}

bool NeedsReview(const PreparedCommand& prepared) {
  return prepared.topic.ok() && !prepared.rate_limited && prepared.command->has_publish() &&
         prepared.topic->space.Moderates(prepared.command->publish().event());
}

bool Publishes(const CommandGroup& group) {
  return std::ranges::any_of(group.commands,
                             [](const auto& prepared) { return prepared.command->has_publish(); });
}

}  // namespace

CommandQueue::CommandQueue(const Parts& parts) : parts_(parts) {
  parts.throttle.OnLifted(std::bind_front(&CommandQueue::OnThrottleLifted, this));
  parts.sockets.OnClose([this](ConnectionId id) {
    queues_.erase(id);
    withdrawn_.erase(id);
  });
}

CommandQueue::Wait CommandQueue::WaitFor(const PreparedCommand& prepared) {
  if (!prepared.topic.ok()) return Wait::kNothing;
  if (prepared.command->has_publish()) return Wait::kPublishing;
  if (!prepared.topic->space.presence) return Wait::kNothing;
  return prepared.command->subscribe().restored() ? Wait::kRestoration : Wait::kPresence;
}

std::string CommandQueue::PayerOf(ConnectionId id) const {
  const v1::Principal& who = parts_.registry.Find(id)->who;
  // No user's id has a control character.
  return IsGuest(who) ? "\t" + id.ToString() : who.user();
}

void CommandQueue::Reserve(ConnectionId id, WaitingGroup& waiting) {
  if (waiting.reservation) return;
  size_t bytes = 0;
  for (const PreparedCommand& prepared : waiting.group.commands) {
    if (!MayBeRefused(*prepared.command)) continue;
    bytes += kBytesPerCommand + (prepared.rate_limited ? 0 : prepared.command->ByteSizeLong());
  }
  if (bytes == 0) return;
  waiting.reservation =
      std::make_shared<WaitingBytes::Reservation>(parts_.waiting_bytes, PayerOf(id), bytes);
}

void CommandQueue::Add(ConnectionId id, const std::shared_ptr<const v1::Commands>& commands) {
  if (parts_.registry.Find(id) == nullptr) return;
  const std::string payer = PayerOf(id);
  const bool full = parts_.waiting_bytes.Full(payer);
  const auto waiting =
      std::make_shared<WaitingGroup>(WaitingGroup{.group = {commands}, .arrival_tick = ticks_});
  auto& group = waiting->group.commands;
  group.reserve(commands->commands_size());
  const auto withdrawn = withdrawn_.find(id);
  for (const v1::Command& command : commands->commands()) {
    PreparedCommand& prepared =
        group.emplace_back(PreparedCommand{&command, parts_.rules.Parse(command.topic())});
    prepared.undecided = command.subscribe().by_backend() && withdrawn != withdrawn_.end() &&
                         withdrawn->second.contains(command.topic());
    prepared.rate_limited = full && MayBeRefused(command);
    if (!prepared.rate_limited) waiting->wait = std::min(waiting->wait, WaitFor(prepared));
  }
  for (PreparedCommand& prepared : group) {
    if (!prepared.rate_limited) Ask(id, waiting, prepared);
  }
  if (parts_.has_peers) SubscribeAtPeers(id, waiting);
  waiting->review_due = std::ranges::any_of(group, NeedsReview);
  AskModerator(id, waiting);
  if (waiting->open_questions == 0 && !MustWait(*waiting) && !queues_.contains(id) &&
      !parts_.throttle.IsThrottled(payer)) {
    const Downlinks::ChargeScope charge(parts_.downlinks, payer);
    return parts_.runner.Run(id, waiting->group);
  }
  Reserve(id, *waiting);
  Detach(waiting->group);
  queues_[id].groups.push_back(waiting);
  Advance(id);
}

template <typename Take>
auto CommandQueue::Await(ConnectionId id, const GroupPtr& waiting, Take take) {
  ++waiting->open_questions;
  Reserve(id, *waiting);
  return [this, id, take, weak = std::weak_ptr(waiting),
          reservation = waiting->reservation](const auto& answer) {
    const auto asked = weak.lock();
    if (!asked) return;
    take(asked, answer);
    --asked->open_questions;
    AskModerator(id, asked);
    Advance(id);
  };
}

void CommandQueue::AskPermit(ConnectionId id, const GroupPtr& waiting, PreparedCommand& prepared,
                             const Permits::Handle& permit, Permit::Need need) {
  const auto take = [&prepared](const auto&, const auto& status) {
    prepared.undecided |= !status.ok();
  };
  parts_.permits.Ask(permit, need, Await(id, waiting, take));
}

void CommandQueue::AskRefresh(ConnectionId id, const GroupPtr& waiting, PreparedCommand& prepared) {
  const auto take = [this, id, &prepared](const auto& asked, const auto& loan) {
    const std::string& ticket = prepared.command->refresh().ticket();
    prepared.ticket_unreachable = !loan.ok();
    if (loan.ok()) asked->group.loans.push_back(*loan);
    const auto loaded = Await(id, asked, [](const auto&, std::monostate) {});
    parts_.refresher.LoadCutOffs(ticket, std::bind_front(loaded, std::monostate()));
    for (const auto& permit : parts_.refresher.PermitsToRenew(id, ticket)) {
      AskPermit(id, asked, prepared, permit, Permit::Need::kRenewal);
    }
  };
  parts_.tickets.Borrow(prepared.command->refresh().ticket(), Await(id, waiting, take));
}

// The gates come first, so that the moderator sees nothing from those who may not publish.
void CommandQueue::AskModerator(ConnectionId id, const GroupPtr& waiting) {
  if (waiting->open_questions > 0 || !std::exchange(waiting->review_due, false)) return;
  for (PreparedCommand& prepared : waiting->group.commands) {
    if (!NeedsReview(prepared) || !parts_.runner.IsReadyForReview(id, prepared)) continue;
    const auto take = [&prepared](const auto&, const Review& review) {
      prepared.review = std::make_unique<Review>(review);
    };
    const v1::Command::Publish& publish = prepared.command->publish();
    parts_.reviews.Submit({parts_.registry.Find(id)->who.user(), prepared.topic->name,
                           publish.event(), publish.body()},
                          Await(id, waiting, take));
  }
}

void CommandQueue::SubscribeAtPeers(ConnectionId id, const GroupPtr& waiting) {
  std::vector<Topic> topics;
  for (const PreparedCommand& prepared : waiting->group.commands) {
    if (!prepared.command->has_subscribe() || !prepared.topic.ok() || prepared.rate_limited)
      continue;
    // A topic that can be refused at once is not worth the peers' time. An admin's or a tenant's
    // cannot be, since an earlier refresh may yet let the user in.
    const Gate gate = prepared.topic->gate();
    if (prepared.permit || gate == Gate::kAdmin || gate == Gate::kTenant ||
        parts_.runner.AskGate(id, prepared).allowed()) {
      topics.push_back(*prepared.topic);
    }
  }
  if (topics.empty()) return;
  const auto take = [](const auto& asked, const auto& hold) { asked->group.interest = hold; };
  parts_.routing.Subscribe(topics, Routing::Subscriber::kSocket, Await(id, waiting, take));
}

void CommandQueue::Ask(ConnectionId id, const GroupPtr& waiting, PreparedCommand& prepared) {
  const v1::Command& command = *prepared.command;
  if (command.has_refresh()) return AskRefresh(id, waiting, prepared);
  if (!prepared.topic.ok() || prepared.topic->gate() != Gate::kResource) return;
  const v1::Principal& who = parts_.registry.Find(id)->who;
  if (!NeedsPermit(who, *prepared.topic)) return;
  prepared.permit = parts_.permits.For(who.user(), prepared.topic->name);
  if (command.has_subscribe() && !command.subscribe().by_backend()) {
    AskPermit(id, waiting, prepared, prepared.permit, Permit::Need::kRead);
  }
  // A permit that allows writing is kept up to date, so publishing costs no check. One that does
  // not may have been overtaken by a grant.
  if (command.has_publish() && prepared.topic->space.client_publish && !prepared.permit->write()) {
    AskPermit(id, waiting, prepared, prepared.permit, Permit::Need::kWrite);
  }
}

bool CommandQueue::MustWait(const WaitingGroup& waiting) const {
  return waiting.wait == Wait::kRestoration ||
         (waiting.wait != Wait::kNothing && parts_.scheduler.blocked());
}

void CommandQueue::Advance(ConnectionId id) {
  const auto found = queues_.find(id);
  if (found == queues_.end() || found->second.parked) return;
  SocketQueue& queue = found->second;
  const std::string payer = PayerOf(id);
  for (; !queue.groups.empty(); RunFirst(id, queue)) {
    WaitingGroup& next = *queue.groups.front();
    if (next.open_questions > 0) return;
    const bool throttled = next.wait != Wait::kRestoration && parts_.throttle.IsThrottled(payer);
    if (next.close_reason && !throttled) {
      const std::string reason = *std::move(next.close_reason);  // Closing destroys the queue.
      const Downlinks::ChargeScope charge(parts_.downlinks, payer);
      AfterReply after_close;
      return parts_.sockets.Close(id, reason, after_close);
    }
    if (!throttled && !MustWait(next)) continue;
    queue.parked = true;
    const Parked socket{id, queue.groups.front()};
    if (throttled) return throttled_[payer].push_back(socket);
    if (next.wait != Wait::kRestoration) return EnterLane(next.wait, socket);
    if (restorations_.empty()) first_restoration_tick_ = ticks_;
    last_restoration_tick_ = ticks_;
    return restorations_.push_back(socket);
  }
  queues_.erase(found);
}

void CommandQueue::Unpark(ConnectionId id) {
  queues_.at(id).parked = false;
  Advance(id);
}

void CommandQueue::RunFirst(ConnectionId id, SocketQueue& queue) {
  WaitingGroup& waiting = *queue.groups.front();
  // By now the gateway has told the client that it failed, and the client may have tried again.
  if (ticks_ - waiting.arrival_tick >= uint64_t{kAnswerTime / Downlinks::kTick}) {
    for (PreparedCommand& prepared : waiting.group.commands) {
      if (!prepared.command->subscribe().restored()) prepared.undecided = true;
      prepared.rate_limited |= prepared.command->has_members();
    }
  }
  const std::string payer = PayerOf(id);
  const Downlinks::ChargeScope charge(parts_.downlinks, payer);
  parts_.runner.Run(id, waiting.group);
  queue.groups.pop_front();
}

void CommandQueue::EnterLane(Wait lane, const Parked& socket) {
  std::deque<Parked>& line = lanes_.at(static_cast<size_t>(lane));
  line.push_back(socket);
  if (line.size() > 1) return;
  // The socket stays in the lane while it runs, so that coming back in starts no second job.
  const auto step = [this, &line] {
    if (!line.front().first_group.expired()) Unpark(line.front().id);
    line.pop_front();
    return line.empty();
  };
  parts_.scheduler.Submit(/*bytes=*/0, step).IgnoreError();
}

void CommandQueue::OnThrottleLifted(const std::string& user) {
  while (!parts_.throttle.IsThrottled(user)) {
    const auto found = throttled_.find(user);
    if (found == throttled_.end()) return;
    const Parked socket = found->second.front();
    found->second.pop_front();
    if (found->second.empty()) throttled_.erase(found);
    if (!socket.first_group.expired()) Unpark(socket.id);
  }
}

void CommandQueue::Close(ConnectionId id, const std::string& reason) {
  if (parts_.registry.Find(id) == nullptr) return;
  SocketQueue& queue = queues_[id];
  // A publication may need a subscribe that precedes it.
  while (!queue.groups.empty() && !Publishes(queue.groups.back()->group)) queue.groups.pop_back();
  for (const auto& waiting : queue.groups) {
    for (PreparedCommand& prepared : waiting->group.commands)
      prepared.rate_limited |= prepared.command->has_members();
  }
  if (queue.groups.empty()) queue.parked = false;
  queue.groups.push_back(std::make_shared<WaitingGroup>(WaitingGroup{.close_reason = reason}));
  Advance(id);
}

void CommandQueue::Withdraw(ConnectionId id, const std::string& topic) {
  withdrawn_[id].insert(topic);
  const auto queue = queues_.find(id);
  if (queue == queues_.end()) return;
  for (const auto& waiting : queue->second.groups) {
    for (PreparedCommand& prepared : waiting->group.commands) {
      prepared.undecided |=
          prepared.command->subscribe().by_backend() && prepared.command->topic() == topic;
    }
  }
}

void CommandQueue::ConfirmWithdrawal(ConnectionId id, const std::string& topic) {
  const auto found = withdrawn_.find(id);
  if (found == withdrawn_.end()) return;
  found->second.erase(topic);
  if (found->second.empty()) withdrawn_.erase(found);
}

void CommandQueue::OnNamespacesChanged() {
  for (auto& [id, queue] : queues_) {
    for (const GroupPtr& waiting : queue.groups) {
      for (PreparedCommand& prepared : waiting->group.commands) {
        absl::StatusOr<Topic> topic = parts_.rules.Parse(prepared.command->topic());
        prepared.undecided |= topic.ok() && !(prepared.topic.ok() &&
                                              prepared.topic->space.SubscribesLike(topic->space));
        prepared.topic = std::move(topic);
      }
    }
  }
}

void CommandQueue::Tick() {
  ++ticks_;
  if (ticks_ > last_restoration_tick_ + 1 || ticks_ >= first_restoration_tick_ + kMaxGatheringTicks)
    RunRestorations();
}

void CommandQueue::RunRestorations() {
  std::vector<Parked> sockets = std::exchange(restorations_, {});
  std::erase_if(sockets, [](const Parked& socket) { return socket.first_group.expired(); });
  // The gaps go first, so that they reach none of these sockets, each of which gets a gap of its
  // own. No client can act on one before all of these sockets are in.
  StringSet announced;
  for (const auto& [id, first] : sockets) {
    if (IsGuest(parts_.registry.Find(id)->who)) continue;
    for (const PreparedCommand& prepared : first.lock()->group.commands) {
      if (WaitFor(prepared) == Wait::kRestoration &&
          parts_.runner.AskGate(id, prepared).allowed() &&
          announced.insert(prepared.topic->name).second) {
        parts_.presence.AnnounceRestorations(prepared.topic->name);
      }
    }
  }
  for (const Parked& socket : sockets) RunFirst(socket.id, queues_.at(socket.id));
  for (const Parked& socket : sockets) Unpark(socket.id);
}

}  // namespace belfry
