#include "broker/sockets/commands/command_queue.h"

#include <algorithm>
#include <utility>

#include "common/protocol/link_terms.h"

namespace belfry {
namespace {

// A wave ends with a whole tick in which it did not grow, or after this many.
constexpr uint64_t kMaxWaveTicks = 8;
// About what a waiting command holds beyond its own text, its gate's question included.
constexpr size_t kBytesPerCommand = 768;

// These two only keep the broker in step with the gateway, and there is a bounded number of them.
bool MayBeRefused(const v1::Command& command) {
  return !command.has_unsubscribe() && !command.subscribe().restored();
}

// Gives a group its own copy of its commands, which otherwise keep a whole message of the link.
void Detach(Group& group) {
  const auto copy = std::make_shared<v1::Commands>(*group.commands);
  for (int i = 0; Group::Step & step : group.steps) {
    v1::Command& command = *copy->mutable_commands(i++);
    if (step.rate_limited && command.has_publish()) command.clear_publish();
    step.command = &command;
  }
  group.commands = copy;
}

bool Publishes(const Group& group) {
  return std::ranges::any_of(group.steps,
                             [](const auto& step) { return step.command->has_publish(); });
}

}  // namespace

CommandQueue::Wait CommandQueue::WaitFor(const Group::Step& step) {
  if (!step.topic.ok()) return Wait::kNothing;
  if (step.command->has_publish()) return Wait::kPublishing;
  if (!step.topic->space.presence) return Wait::kNothing;
  return step.command->subscribe().restored() ? Wait::kWave : Wait::kPresence;
}

std::string CommandQueue::PayerOf(ConnectionId id) const {
  const v1::Principal& who = parts_.registry.Find(id)->who;
  // No user's id has a control character.
  return IsGuest(who) ? "\t" + id.ToString() : who.user();
}

bool CommandQueue::Throttled(std::string_view payer) const {
  return parts_.downlinks.Throttled(payer) || parts_.replicator.ThrottledElsewhere(payer);
}

void CommandQueue::Reserve(ConnectionId id, Pending& pending) {
  if (pending.reservation) return;
  size_t bytes = 0;
  for (const Group::Step& step : pending.group.steps) {
    if (!MayBeRefused(*step.command)) continue;
    bytes += kBytesPerCommand + (step.rate_limited ? 0 : step.command->ByteSizeLong());
  }
  if (bytes == 0) return;
  pending.reservation =
      std::make_shared<WaitingBytes::Reservation>(parts_.waiting_bytes, PayerOf(id), bytes);
}

void CommandQueue::Add(ConnectionId id, const std::shared_ptr<const v1::Commands>& commands) {
  if (parts_.registry.Find(id) == nullptr) return;
  const std::string payer = PayerOf(id);
  const bool full = parts_.waiting_bytes.Full(payer);
  const auto pending =
      std::make_shared<Pending>(Pending{.group = {commands}, .arrival_tick = ticks_});
  auto& steps = pending->group.steps;
  steps.reserve(commands->commands_size());
  const auto withdrawn = withdrawn_.find(id);
  for (const v1::Command& command : commands->commands()) {
    Group::Step& step =
        steps.emplace_back(Group::Step{&command, parts_.rules.Parse(command.topic())});
    step.undecided = command.subscribe().by_backend() && withdrawn != withdrawn_.end() &&
                     withdrawn->second.contains(command.topic());
    step.rate_limited = full && MayBeRefused(command);
    if (!step.rate_limited) pending->wait = std::min(pending->wait, WaitFor(step));
  }
  for (Group::Step& step : steps) {
    if (!step.rate_limited) Ask(id, pending, step);
  }
  if (parts_.replicator.joined()) AskOtherBrokers(id, pending);
  if (pending->open_questions == 0 && !MustWait(*pending) && !queues_.contains(id) &&
      !Throttled(payer)) {
    const Downlinks::Charge charge(parts_.downlinks, payer);
    return parts_.runner.Run(id, pending->group);
  }
  Reserve(id, *pending);
  Detach(pending->group);
  queues_[id].groups.push_back(pending);
  Advance(id);
}

template <typename Take>
auto CommandQueue::Await(ConnectionId id, const std::shared_ptr<Pending>& pending, Take take) {
  ++pending->open_questions;
  Reserve(id, *pending);
  return [this, id, take, weak = std::weak_ptr(pending),
          reservation = pending->reservation](const auto& answer) {
    const auto asked = weak.lock();
    if (!asked) return;
    take(asked, answer);
    --asked->open_questions;
    Advance(id);
  };
}

void CommandQueue::AskPermit(ConnectionId id, const std::shared_ptr<Pending>& pending,
                             Group::Step& step, const Permits::Handle& permit, Permit::Need need) {
  const auto take = [&step](const auto&, const auto& status) { step.undecided = !status.ok(); };
  parts_.permits.Ask(permit, need, Await(id, pending, take));
}

void CommandQueue::AskRefresh(ConnectionId id, const std::shared_ptr<Pending>& pending,
                              Group::Step& step) {
  const auto take = [this, id, &step](const auto& asked, const auto& loan) {
    const std::string& ticket = step.command->refresh().ticket();
    step.ticket_unreachable = !loan.ok();
    asked->group.holds.push_back(loan.value_or(nullptr));
    for (const auto& permit : parts_.refresher.PermitsToRenew(id, ticket)) {
      AskPermit(id, asked, step, permit, Permit::Need::kRenewal);
    }
  };
  parts_.replicator.BorrowTicket(step.command->refresh().ticket(), Await(id, pending, take));
}

void CommandQueue::AskOtherBrokers(ConnectionId id, const std::shared_ptr<Pending>& pending) {
  std::vector<Topic> topics;
  for (const Group::Step& step : pending->group.steps) {
    if (!step.command->has_subscribe() || !step.topic.ok() || step.rate_limited) continue;
    // What can be refused at once is not worth their time. A refresh may yet make it an admin.
    if (step.permit || step.topic->gate() == Gate::kAdmin ||
        parts_.runner.AskGate(id, step).allowed()) {
      topics.push_back(*step.topic);
    }
  }
  if (topics.empty()) return;
  const auto take = [](const auto& asked, const auto& hold) { asked->group.holds.push_back(hold); };
  parts_.replicator.Want(topics, Replicator::Use::kSocket, Await(id, pending, take));
}

void CommandQueue::Ask(ConnectionId id, const std::shared_ptr<Pending>& pending,
                       Group::Step& step) {
  const v1::Command& command = *step.command;
  if (command.has_refresh()) return AskRefresh(id, pending, step);
  if (!step.topic.ok() || step.topic->gate() != Gate::kResource) return;
  const v1::Principal& who = parts_.registry.Find(id)->who;
  if (!NeedsPermit(who, *step.topic)) return;
  step.permit = parts_.permits.For(who.user(), step.topic->name);
  if (command.has_subscribe() && !command.subscribe().by_backend()) {
    AskPermit(id, pending, step, step.permit, Permit::Need::kRead);
  }
  // A yes is kept true, so publishing costs no check. A no may have been overtaken by a grant.
  if (command.has_publish() && step.topic->space.client_publish && !step.permit->write()) {
    AskPermit(id, pending, step, step.permit, Permit::Need::kWrite);
  }
}

bool CommandQueue::MustWait(const Pending& pending) const {
  return pending.wait == Wait::kWave || (pending.wait != Wait::kNothing && parts_.intake.blocked());
}

void CommandQueue::Advance(ConnectionId id) {
  const auto found = queues_.find(id);
  if (found == queues_.end() || found->second.listed) return;
  Queue& queue = found->second;
  const std::string payer = PayerOf(id);
  for (; !queue.groups.empty(); RunFirst(id, queue)) {
    Pending& next = *queue.groups.front();
    if (next.open_questions > 0) return;
    const bool throttled = next.wait != Wait::kWave && Throttled(payer);
    if (next.close && !throttled) {
      const Downlinks::Charge charge(parts_.downlinks, payer);
      return std::exchange(next.close, nullptr)();  // It calls Forget.
    }
    if (!throttled && !MustWait(next)) continue;
    queue.listed = true;
    const Place place{id, queue.groups.front()};
    if (throttled) return throttled_[payer].push_back(place);
    if (next.wait != Wait::kWave) return EnterLane(next.wait, place);
    if (wave_.empty()) wave_first_tick_ = ticks_;
    wave_last_tick_ = ticks_;
    return wave_.push_back(place);
  }
  queues_.erase(found);
}

void CommandQueue::Unlist(ConnectionId id) {
  queues_.at(id).listed = false;
  Advance(id);
}

void CommandQueue::RunFirst(ConnectionId id, Queue& queue) {
  Pending& pending = *queue.groups.front();
  // By now the gateway has told the client that it failed, and the client may have tried again.
  if (ticks_ - pending.arrival_tick >= uint64_t{kAnswerTime / Downlinks::kTick}) {
    for (Group::Step& step : pending.group.steps) {
      if (!step.command->subscribe().restored()) step.undecided = true;
      step.rate_limited |= step.command->has_members();
    }
  }
  const std::string payer = PayerOf(id);
  const Downlinks::Charge charge(parts_.downlinks, payer);
  parts_.runner.Run(id, pending.group);
  queue.groups.pop_front();
}

void CommandQueue::EnterLane(Wait lane, const Place& place) {
  std::deque<Place>& waiting = lanes_.at(static_cast<size_t>(lane));
  waiting.push_back(place);
  if (waiting.size() > 1) return;
  // The socket stays in the lane while it runs, so that coming back in starts no second job.
  const auto step = [this, &waiting] {
    if (!waiting.front().first.expired()) Unlist(waiting.front().id);
    waiting.pop_front();
    return waiting.empty();
  };
  parts_.intake.Submit(/*bytes=*/0, step).IgnoreError();
}

void CommandQueue::Resume(const std::string& user) {
  while (!Throttled(user)) {
    const auto found = throttled_.find(user);
    if (found == throttled_.end()) return;
    const Place place = found->second.front();
    found->second.pop_front();
    if (found->second.empty()) throttled_.erase(found);
    if (!place.first.expired()) Unlist(place.id);
  }
}

void CommandQueue::Close(ConnectionId id, std::function<void()> close) {
  if (parts_.registry.Find(id) == nullptr) return;
  Queue& queue = queues_[id];
  // A publication may need a subscribe that precedes it.
  while (!queue.groups.empty() && !Publishes(queue.groups.back()->group)) queue.groups.pop_back();
  for (const auto& pending : queue.groups) {
    for (Group::Step& step : pending->group.steps) step.rate_limited |= step.command->has_members();
  }
  if (queue.groups.empty()) queue.listed = false;
  queue.groups.push_back(std::make_shared<Pending>(Pending{.close = std::move(close)}));
  Advance(id);
}

void CommandQueue::Forget(ConnectionId id) {
  queues_.erase(id);
  withdrawn_.erase(id);
}

void CommandQueue::Withdraw(ConnectionId id, const std::string& topic) {
  withdrawn_[id].insert(topic);
  const auto queue = queues_.find(id);
  if (queue == queues_.end()) return;
  for (const auto& pending : queue->second.groups) {
    for (Group::Step& step : pending->group.steps) {
      step.undecided |= step.command->subscribe().by_backend() && step.command->topic() == topic;
    }
  }
}

void CommandQueue::ConfirmWithdrawal(ConnectionId id, const std::string& topic) {
  const auto found = withdrawn_.find(id);
  if (found == withdrawn_.end()) return;
  found->second.erase(topic);
  if (found->second.empty()) withdrawn_.erase(found);
}

void CommandQueue::Tick() {
  ++ticks_;
  if (ticks_ > wave_last_tick_ + 1 || ticks_ >= wave_first_tick_ + kMaxWaveTicks) ReleaseWave();
}

void CommandQueue::ReleaseWave() {
  std::vector<Place> wave = std::exchange(wave_, {});
  std::erase_if(wave, [](const Place& place) { return place.first.expired(); });
  // The gaps go first, so that they reach nobody in the wave, each of whom gets a gap anyway.
  // Nobody can act on one before the whole wave is in.
  StringSet announced;
  for (const auto& [id, first] : wave) {
    if (IsGuest(parts_.registry.Find(id)->who)) continue;
    for (const Group::Step& step : first.lock()->group.steps) {
      if (WaitFor(step) == Wait::kWave && parts_.runner.AskGate(id, step).allowed() &&
          announced.insert(step.topic->name).second) {
        parts_.publisher.AnnounceMembersChanged(step.topic->name);
        parts_.replicator.TellMembers(step.topic->name);
      }
    }
  }
  for (const Place& place : wave) RunFirst(place.id, queues_.at(place.id));
  for (const Place& place : wave) Unlist(place.id);
}

}  // namespace belfry
