#include "broker/bus/group.h"

#include <algorithm>

#include "broker/bus/listing.h"

namespace belfry {

void GroupRunner::Run(ConnectionId id, const Group& group) {
  members_listed_ = 0;
  v1::Down answer;
  answer.mutable_results()->set_id(group.commands->id());
  for (const Group::Step& step : group.steps) {
    v1::Result& result = *answer.mutable_results()->add_results();
    switch (step.command.kind_case()) {
      case v1::Command::kSubscribe:
        result.set_refusal(Subscribe(id, group, step));
        break;
      case v1::Command::kUnsubscribe:
        if (step.topic.ok()) membership_.Leave(id, *step.topic);
        break;
      case v1::Command::kPublish:
        result.set_refusal(Publish(id, group, step, result));
        break;
      case v1::Command::kMembers:
        result.set_refusal(Members(id, step, result));
        break;
      case v1::Command::KIND_NOT_SET:
        result.set_refusal(v1::REFUSAL_UNAVAILABLE);
        break;
    }
    if (absl::IsOutOfRange(step.topic.status())) result.set_refusal(v1::REFUSAL_TOPIC_TOO_LONG);
    if (step.command.has_subscribe() || step.command.has_unsubscribe()) {
      result.set_topic(step.command.topic());
      result.set_held(registry_.Holds(id, step.command.topic()));
    }
  }
  downlinks_.Send(id, answer);
  publisher_.SendHeld();
}

v1::Refusal GroupRunner::Subscribe(ConnectionId id, const Group& group, const Group::Step& step) {
  if (!step.topic.ok()) return v1::REFUSAL_TOPIC_FORBIDDEN;
  if (step.verdict != kAllowed && !registry_.Holds(id, step.topic->name)) return step.verdict;
  const auto lists_members = [&](const Group::Step& later) {
    return later.command.has_members() && later.command.topic() == step.command.topic();
  };
  const Membership::Joining how{
      .by_backend = step.command.subscribe().by_backend(),
      .restored = step.command.subscribe().restored(),
      .knows = step.topic->space.presence &&
               std::any_of(&step, group.steps.data() + group.steps.size(), lists_members),
  };
  switch (membership_.Join(id, *step.topic, how)) {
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

v1::Refusal GroupRunner::Publish(ConnectionId id, const Group& group, const Group::Step& step,
                                 v1::Result& result) {
  const auto& [who, topics] = *registry_.Find(id);
  const v1::Command::Publish& publish = step.command.publish();
  if (!step.topic.ok() || !topics.contains(step.topic->name)) return v1::REFUSAL_NO_EDIT;
  if (step.verdict != kAllowed) return step.verdict;
  if (publish.body().size() > rules_.max_event_bytes) return v1::REFUSAL_MESSAGE_TOO_LARGE;
  absl::StatusOr<Draft> draft = rules_.Check(publish, *step.topic, id, who.user());
  if (!draft.ok()) {
    result.set_detail(std::string(draft.status().message()));
    return v1::REFUSAL_INVALID;
  }
  result.mutable_published()->set_subscribers(publisher_.Count(*draft));
  Publisher::Report report;
  if (publish.report()) {
    report = [this, id, group_id = group.commands->id(),
              index = &step - group.steps.data()](const v1::PublishResponse& published) {
      v1::Down item;
      item.mutable_report()->set_group(group_id);
      item.mutable_report()->set_index(index);
      *item.mutable_report()->mutable_published() = published;
      downlinks_.Send(id, item);
    };
  }
  publisher_.Later(*std::move(draft), std::move(report));
  return kAllowed;
}

v1::Refusal GroupRunner::Members(ConnectionId id, const Group::Step& step, v1::Result& result) {
  const auto& [who, topics] = *registry_.Find(id);
  if (!step.topic.ok() || !step.topic->space.presence || IsGuest(who) ||
      !topics.contains(step.topic->name)) {
    return v1::REFUSAL_TOPIC_FORBIDDEN;
  }
  // Keeps one batch's reply within a mailbox.
  if (members_listed_ >= size_t{4} * kMaxPageSize) return v1::REFUSAL_RATE_LIMITED;
  *result.mutable_members() = *ListMembers(registry_, *step.topic, kMaxPageSize, "");
  members_listed_ += result.members().members_size();
  return kAllowed;
}

}  // namespace belfry
