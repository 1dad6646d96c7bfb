#include "broker/sockets/commands/command_runner.h"

#include <algorithm>

#include "broker/sockets/registry/listing.h"

namespace belfry {
namespace {

constexpr Verdict kUndecided{v1::REFUSAL_UNAVAILABLE, "unavailable"};

}  // namespace

void GroupRunner::Run(ConnectionId id, const Group& group) {
  members_listed_ = 0;
  v1::Down answer;
  answer.mutable_results()->set_id(group.commands->id());
  for (const Group::Step& step : group.steps) {
    v1::Result& result = *answer.mutable_results()->add_results();
    const Verdict verdict = absl::IsOutOfRange(step.topic.status())
                                ? Verdict{v1::REFUSAL_TOPIC_TOO_LONG, "topic_too_long"}
                                : RunStep(id, group, step, result);
    if (!verdict.allowed()) Refuse(id, step, verdict, result);
    if (step.command->has_subscribe() || step.command->has_unsubscribe()) {
      result.set_topic(step.command->topic());
      result.set_held(parts_.registry.Holds(id, step.command->topic()));
    }
  }
  parts_.downlinks.Send(id, answer);
  parts_.publisher.SendHeld();
}

Verdict GroupRunner::RunStep(ConnectionId id, const Group& group, const Group::Step& step,
                             v1::Result& result) {
  if (step.rate_limited) return {v1::REFUSAL_RATE_LIMITED};
  switch (step.command->kind_case()) {
    case v1::Command::kSubscribe:
      return Subscribe(id, group, step);
    case v1::Command::kUnsubscribe:
      if (step.topic.ok()) parts_.membership.Leave(id, *step.topic);
      return {};
    case v1::Command::kPublish:
      return Publish(id, group, step, result);
    case v1::Command::kMembers:
      return Members(id, step, result);
    case v1::Command::kRefresh:
      if (step.ticket_unreachable) break;
      return parts_.refresher.Run(id, step.command->refresh().ticket(), result);
    case v1::Command::KIND_NOT_SET:
      break;
  }
  return kUndecided;
}

void GroupRunner::Refuse(ConnectionId id, const Group::Step& step, Verdict verdict,
                         v1::Result& result) {
  result.set_refusal(verdict.refusal);
  if (step.command->subscribe().restored() && step.topic.ok() &&
      verdict.refusal != v1::REFUSAL_UNAVAILABLE) {
    return parts_.evictor.Evict(id, *step.topic, step.permit.get(), verdict, result);
  }
  if (verdict.reason.empty()) return;  // A mistake in the request, not a matter of access.
  refused_.Write(
      {parts_.registry.Find(id)->who.user(), id.ToString(), step.command->topic(), verdict.reason});
}

Verdict GroupRunner::AskGate(ConnectionId id, const Group::Step& step) const {
  if (!step.topic.ok()) return {v1::REFUSAL_TOPIC_FORBIDDEN, "unknown_topic"};
  if (step.undecided) return kUndecided;
  if (step.command->subscribe().by_backend()) return {};
  return MaySubscribe(parts_.registry.Find(id)->who, *step.topic, step.permit.get());
}

Verdict GroupRunner::Subscribe(ConnectionId id, const Group& group, const Group::Step& step) {
  const Verdict verdict = AskGate(id, step);
  if (!verdict.allowed() && !parts_.registry.Holds(id, step.command->topic())) return verdict;
  const auto lists_members = [&](const Group::Step& later) {
    return later.command->has_members() && later.command->topic() == step.command->topic();
  };
  const Membership::Joining how{
      .by_backend = step.command->subscribe().by_backend(),
      .restored = step.command->subscribe().restored(),
      .knows = step.topic->space.presence &&
               std::any_of(&step, group.steps.data() + group.steps.size(), lists_members),
  };
  switch (parts_.membership.Join(id, *step.topic, how)) {
    case Registry::Outcome::kSubscribed:
      return {};
    case Registry::Outcome::kPeerLimit:
      return {v1::REFUSAL_SUB_LIMIT, "sub_limit"};
    case Registry::Outcome::kHubLimit:
      return {v1::REFUSAL_HUB_LIMIT, "hub_limit"};
    case Registry::Outcome::kClosed:
      break;
  }
  return kUndecided;
}

Verdict GroupRunner::Publish(ConnectionId id, const Group& group, const Group::Step& step,
                             v1::Result& result) {
  const auto& [who, topics] = *parts_.registry.Find(id);
  const v1::Command::Publish& publish = step.command->publish();
  if (!step.topic.ok() || !topics.contains(step.topic->name)) {
    return {v1::REFUSAL_NO_EDIT, "not_subscribed"};
  }
  const Verdict verdict =
      step.undecided ? kUndecided : MayPublish(who, *step.topic, step.permit.get());
  if (!verdict.allowed()) return verdict;
  if (publish.body().size() > parts_.rules.max_event_bytes) return {v1::REFUSAL_MESSAGE_TOO_LARGE};
  absl::StatusOr<Draft> draft = parts_.rules.Check(publish, *step.topic, id, who.user());
  if (!draft.ok()) {
    result.set_detail(std::string(draft.status().message()));
    return {v1::REFUSAL_INVALID};
  }
  *result.mutable_published() = parts_.publisher.Estimate(*draft, parts_.publisher.Count(*draft));
  Publisher::Report report;
  if (publish.report()) {
    report = [this, id, group_id = group.commands->id(),
              index = &step - group.steps.data()](const v1::PublishResponse& published) {
      v1::Down item;
      item.mutable_report()->set_group(group_id);
      item.mutable_report()->set_index(index);
      *item.mutable_report()->mutable_published() = published;
      parts_.downlinks.Send(id, item);
    };
  }
  parts_.publisher.Later([this, draft = *std::move(draft), report = std::move(report)]() mutable {
    parts_.publisher.Send(draft, report);
  });
  return {};
}

Verdict GroupRunner::Members(ConnectionId id, const Group::Step& step, v1::Result& result) {
  const auto& [who, topics] = *parts_.registry.Find(id);
  if (!step.topic.ok() || !step.topic->space.presence || IsGuest(who) ||
      !topics.contains(step.topic->name)) {
    return {v1::REFUSAL_TOPIC_FORBIDDEN, "not_a_member"};
  }
  // Keeps one batch's reply within a mailbox.
  if (members_listed_ >= size_t{4} * kMaxPageSize) return {v1::REFUSAL_RATE_LIMITED};
  *result.mutable_members() = parts_.membership.FirstMembers(*step.topic);
  members_listed_ += result.members().members_size();
  return {};
}

}  // namespace belfry
