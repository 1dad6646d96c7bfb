#include "broker/bus/hub.h"

#include <algorithm>
#include <vector>

#include "broker/access/gates.h"

namespace belfry {

struct Hub::Group {
  struct Step {
    v1::Command command;
    absl::StatusOr<Topic> topic;
    v1::Refusal verdict = kAllowed;
  };

  uint64_t id = 0;
  std::vector<Step> steps;
  size_t open_questions = 0;
};

void Hub::Handle(const v1::GatewayHello& gateway, const v1::Up& item, Now now) {
  const ConnectionId id{gateway.boot_id(), item.connection()};
  switch (item.kind_case()) {
    case v1::Up::kCredit:
      return downlinks_.Credit(id.gateway, item.credit());
    case v1::Up::kMintTicket:
      return MintTicket(id, item.mint_ticket(), now);
    case v1::Up::kOpen:
      return Open(id, item.open(), gateway.max_connections_per_user(), now);
    case v1::Up::kCommands:
      return Enqueue(id, item.commands());
    case v1::Up::kClose:
      return Close(id);
    case v1::Up::kHello:
    case v1::Up::KIND_NOT_SET:
      return;
  }
}

void Hub::DropGateway(uint64_t gateway) {
  downlinks_.Remove(gateway);
  for (const ConnectionId id : registry_.ConnectionsOn(gateway)) Close(id);
}

void Hub::MintTicket(ConnectionId id, const v1::Principal& who, Now now) {
  absl::StatusOr<v1::MintTicketResponse> ticket = tickets_.Mint(who, now);
  if (absl::IsResourceExhausted(ticket.status())) return Refuse(id, v1::REFUSAL_TOO_MANY_TICKETS);
  if (!ticket.ok()) return Refuse(id, v1::REFUSAL_UNAVAILABLE);
  v1::Down answer;
  *answer.mutable_ticket() = *std::move(ticket);
  downlinks_.Send(id, answer);
}

void Hub::Open(ConnectionId id, const v1::Open& open, uint32_t max_per_user, Now now) {
  const v1::Principal* who = open.has_verified()   ? &open.verified()
                             : open.has_restored() ? &open.restored()
                                                   : tickets_.Find(open.ticket(), now);
  if (who == nullptr) return Refuse(id, v1::REFUSAL_BAD_CREDENTIALS);
  const auto full = [&](Registry::Share share) {
    return share.gateway == id.gateway && share.sockets >= max_per_user;
  };
  if (std::ranges::any_of(registry_.SocketsOf(who->user()), full)) {
    return Refuse(id, v1::REFUSAL_TOO_MANY_CONNECTIONS);
  }
  if (!registry_.Open(id, *who)) return;
  v1::Down answer;
  *answer.mutable_opened() = *who;
  downlinks_.Send(id, answer);
  tickets_.Spend(open.ticket());
}

void Hub::Close(ConnectionId id) {
  pending_.erase(id);
  registry_.Close(id);
}

void Hub::Refuse(ConnectionId id, v1::Refusal refusal) {
  v1::Down answer;
  answer.set_refused(refusal);
  downlinks_.Send(id, answer);
}

void Hub::Enqueue(ConnectionId id, const v1::Commands& commands) {
  const v1::Principal* who = registry_.Find(id);
  if (who == nullptr) return;
  const auto group = std::make_shared<Group>(Group{.id = commands.id()});
  group->steps.reserve(commands.commands_size());
  for (const v1::Command& command : commands.commands()) {
    auto& step = group->steps.emplace_back(Group::Step{command, rules_.Parse(command.topic())});
    if (!command.has_subscribe() || !step.topic.ok()) continue;
    ++group->open_questions;
    AskGate(authorizer_, *who, *step.topic,
            [this, id, &step, weak = std::weak_ptr(group)](v1::Refusal verdict) {
              const auto asked = weak.lock();
              if (!asked) return;  // The socket has closed.
              step.verdict = verdict;
              --asked->open_questions;
              ApplyDecided(id);
            });
  }
  if (group->open_questions == 0 && !pending_.contains(id)) return Apply(id, *group);
  pending_[id].push_back(group);
}

void Hub::ApplyDecided(ConnectionId id) {
  const auto found = pending_.find(id);
  if (found == pending_.end()) return;
  auto& groups = found->second;
  for (; !groups.empty() && groups.front()->open_questions == 0; groups.pop_front()) {
    Apply(id, *groups.front());
  }
  if (groups.empty()) pending_.erase(found);
}

void Hub::Apply(ConnectionId id, const Group& group) {
  v1::Down answer;
  answer.mutable_results()->set_id(group.id);
  for (const auto& [command, topic, verdict] : group.steps) {
    v1::Result& result = *answer.mutable_results()->add_results();
    result.set_topic(command.topic());
    if (absl::IsOutOfRange(topic.status())) {
      result.set_refusal(v1::REFUSAL_TOPIC_TOO_LONG);
      continue;
    }
    switch (command.kind_case()) {
      case v1::Command::kSubscribe:
        result.set_refusal(topic.ok() ? Subscribe(id, *topic, verdict)
                                      : v1::REFUSAL_TOPIC_FORBIDDEN);
        break;
      case v1::Command::kUnsubscribe:
        registry_.Unsubscribe(id, command.topic());
        break;
      case v1::Command::KIND_NOT_SET:
        result.set_refusal(v1::REFUSAL_UNAVAILABLE);
        break;
    }
    result.set_held(registry_.Holds(id, command.topic()));
  }
  downlinks_.Send(id, answer);
}

v1::Refusal Hub::Subscribe(ConnectionId id, const Topic& topic, v1::Refusal verdict) {
  if (registry_.Holds(id, topic.name)) return kAllowed;
  if (verdict != kAllowed || topic.automatic()) return verdict;
  switch (registry_.Subscribe(id, topic.name)) {
    case Registry::Outcome::kSubscribed:
      return kAllowed;
    case Registry::Outcome::kPeerLimit:
      return v1::REFUSAL_SUB_LIMIT;
    case Registry::Outcome::kHubLimit:
      return v1::REFUSAL_HUB_LIMIT;
    case Registry::Outcome::kClosed:
      break;
  }
  return v1::REFUSAL_UNAVAILABLE;
}

}  // namespace belfry
