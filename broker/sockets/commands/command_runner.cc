#include "broker/sockets/commands/command_runner.h"

#include <fmt/format.h>
#include <algorithm>
#include <utility>

#include "broker/publish/body.h"
#include "broker/sockets/registry/listing.h"

namespace belfry {
namespace {

// Keeps the reply to one batch within a socket's mailbox.
constexpr size_t kMaxMembersPerGroup = size_t{4} * kMaxPageSize;

}  // namespace

void CommandRunner::Run(ConnectionId id, const CommandGroup& group) {
  Context context{id, group};
  v1::Down reply;
  reply.mutable_results()->set_id(group.message->id());
  for (const PreparedCommand& prepared : group.commands) {
    v1::Result& result = *reply.mutable_results()->add_results();
    const Verdict verdict = absl::IsOutOfRange(prepared.topic.status())
                                ? Verdict{v1::REFUSAL_TOPIC_TOO_LONG, "topic_too_long"}
                                : RunOne(context, prepared, result);
    if (!verdict.allowed()) Refuse(context, prepared, verdict, result);
    if (prepared.command->has_subscribe() || prepared.command->has_unsubscribe()) {
      result.set_topic(prepared.command->topic());
      result.set_held(parts_.registry.Holds(id, prepared.command->topic()));
    }
  }
  parts_.downlinks.Send(id, reply);
}

Verdict CommandRunner::RunOne(Context& context, const PreparedCommand& prepared,
                              v1::Result& result) {
  if (prepared.rate_limited) return {v1::REFUSAL_RATE_LIMITED};
  switch (prepared.command->kind_case()) {
    case v1::Command::kSubscribe:
      return Subscribe(context, prepared);
    case v1::Command::kUnsubscribe:
      if (prepared.topic.ok()) {
        parts_.sockets.Unsubscribe(context.id, *prepared.topic, context.after_reply);
      }
      return {};
    case v1::Command::kPublish:
      return Publish(context, prepared, result);
    case v1::Command::kMembers:
      return Members(context, prepared, result);
    case v1::Command::kRefresh:
      if (prepared.ticket_unreachable) break;
      return parts_.refresher.Run(context.id, prepared.command->refresh().ticket(), result,
                                  context.after_reply);
    case v1::Command::KIND_NOT_SET:
      break;
  }
  return kUndecided;
}

void CommandRunner::Refuse(Context& context, const PreparedCommand& prepared, Verdict verdict,
                           v1::Result& result) {
  result.set_refusal(verdict.refusal);
  if (prepared.command->subscribe().restored() && prepared.topic.ok() &&
      verdict.refusal != v1::REFUSAL_UNAVAILABLE) {
    return parts_.evictor.EvictInReply(context.id, *prepared.topic, prepared.permit.get(), verdict,
                                       result, context.after_reply);
  }
  if (verdict.reason.empty()) return;  // A mistake in the request, not a matter of access.
  refused_.Write({parts_.registry.Find(context.id)->who.user(), context.id.ToString(),
                  prepared.command->topic(), verdict.reason});
}

bool CommandRunner::IsInDoubt(const Topic& topic) const {
  return topic.gate() == Gate::kTenant && !parts_.cut_offs.current();
}

Verdict CommandRunner::AskGate(ConnectionId id, const PreparedCommand& prepared) const {
  if (!prepared.topic.ok()) return {v1::REFUSAL_TOPIC_FORBIDDEN, "unknown_topic"};
  if (prepared.undecided) return kUndecided;
  if (prepared.command->subscribe().by_backend()) return {};
  if (IsInDoubt(*prepared.topic)) return kUndecided;
  return MaySubscribe(parts_.registry.Find(id)->who, *prepared.topic, prepared.permit.get());
}

Verdict CommandRunner::Subscribe(Context& context, const PreparedCommand& prepared) {
  const v1::Command& command = *prepared.command;
  const Verdict verdict = AskGate(context.id, prepared);
  if (!verdict.allowed() && !parts_.registry.Holds(context.id, command.topic())) return verdict;
  const auto lists_members = [&](const PreparedCommand& later) {
    return later.command->has_members() && later.command->topic() == command.topic();
  };
  const Sockets::SubscribeOptions options{
      .by_backend = command.subscribe().by_backend(),
      .restored = command.subscribe().restored(),
      .lists_members = prepared.topic->space.presence &&
                       std::any_of(&prepared, context.group.commands.end(), lists_members),
  };
  switch (parts_.sockets.Subscribe(context.id, *prepared.topic, options, context.after_reply)) {
    case Registry::SubscribeResult::kSubscribed:
      return {};
    case Registry::SubscribeResult::kSocketLimit:
      return {v1::REFUSAL_SUB_LIMIT, "sub_limit"};
    case Registry::SubscribeResult::kBrokerLimit:
      return {v1::REFUSAL_HUB_LIMIT, "hub_limit"};
    case Registry::SubscribeResult::kClosed:
      break;
  }
  return kUndecided;
}

Verdict CommandRunner::CheckPublication(ConnectionId id, const PreparedCommand& prepared,
                                        Draft& draft, v1::Result& result) const {
  const v1::Principal& who = parts_.registry.Find(id)->who;
  const v1::Command::Publish& publish = prepared.command->publish();
  const Namespace& space = prepared.topic->space;
  Verdict verdict = prepared.undecided || IsInDoubt(*prepared.topic)
                        ? kUndecided
                        : MayPublish(who, *prepared.topic, prepared.permit.get());
  if (verdict.allowed()) verdict = MaySay(space, publish);
  if (!verdict.allowed()) return verdict;
  if (publish.body().size() > parts_.rules.max_event_bytes) return {v1::REFUSAL_MESSAGE_TOO_LARGE};
  if (space.moderate && space.IsTransient(publish.event()) &&
      publish.body().size() > PublicationRules::kMaxUnreviewedBytes) {
    result.set_detail(fmt::format("an event that skips the moderator may have {} bytes of data",
                                  PublicationRules::kMaxUnreviewedBytes));
    return {v1::REFUSAL_MESSAGE_TOO_LARGE};
  }
  absl::StatusOr<Draft> checked = parts_.rules.Check(publish, *prepared.topic, id, who.user());
  if (!checked.ok()) {
    result.set_detail(std::string(checked.status().message()));
    return {v1::REFUSAL_INVALID};
  }
  draft = *std::move(checked);
  return {};
}

bool CommandRunner::IsReadyForReview(ConnectionId id, const PreparedCommand& prepared) const {
  Draft draft;
  v1::Result result;
  // An earlier command may be about to subscribe.
  return (parts_.registry.Holds(id, prepared.topic->name) || AskGate(id, prepared).allowed()) &&
         CheckPublication(id, prepared, draft, result).allowed();
}

Verdict CommandRunner::ApplyReview(const Review* review, Draft& draft, v1::Result& result) const {
  // There is none if the namespace or the user's access has changed while the command waited.
  if (review == nullptr) return kUndecided;
  if (!review->failure.ok()) {
    result.set_detail("the moderator gave no answer");
    return kUndecided;
  }
  if (!review->allow) {
    result.set_detail(review->reason);
    return {v1::REFUSAL_REJECTED, "rejected"};
  }
  if (review->data.empty()) return {};
  const absl::Status valid =
      CheckJsonBody("the moderator's data", review->data, parts_.rules.max_event_bytes);
  if (!valid.ok()) {
    result.set_detail(std::string(valid.message()));
    return {v1::REFUSAL_UNAVAILABLE, "bad_review"};
  }
  draft.publication().set_body(review->data);
  return {};
}

Verdict CommandRunner::Publish(Context& context, const PreparedCommand& prepared,
                               v1::Result& result) {
  const v1::Command::Publish& publish = prepared.command->publish();
  if (!prepared.topic.ok() || !parts_.registry.Holds(context.id, prepared.topic->name)) {
    return {v1::REFUSAL_NO_EDIT, "not_subscribed"};
  }
  Draft draft;
  Verdict verdict = CheckPublication(context.id, prepared, draft, result);
  if (verdict.allowed() && prepared.topic->space.Moderates(publish.event())) {
    verdict = ApplyReview(prepared.review.get(), draft, result);
  }
  if (!verdict.allowed()) return verdict;
  if (publish.report()) {
    draft.report = [this, id = context.id, group_id = context.group.message->id(),
                    index = &prepared - context.group.commands.data()](const auto& published) {
      v1::Down item;
      item.mutable_report()->set_group(group_id);
      item.mutable_report()->set_index(index);
      *item.mutable_report()->mutable_published() = published;
      parts_.downlinks.Send(id, item);
    };
  }
  *result.mutable_published() =
      parts_.pipeline.PublishForClient(std::move(draft), context.after_reply);
  return {};
}

Verdict CommandRunner::Members(Context& context, const PreparedCommand& prepared,
                               v1::Result& result) {
  const auto& [who, topics] = *parts_.registry.Find(context.id);
  if (!prepared.topic.ok() || !prepared.topic->space.presence || IsGuest(who) ||
      !topics.contains(prepared.topic->name)) {
    return {v1::REFUSAL_TOPIC_FORBIDDEN, "not_a_member"};
  }
  if (context.members_listed >= kMaxMembersPerGroup) return {v1::REFUSAL_RATE_LIMITED};
  *result.mutable_members() = parts_.presence.FirstMembers(*prepared.topic);
  context.members_listed += result.members().members_size();
  return {};
}

}  // namespace belfry
