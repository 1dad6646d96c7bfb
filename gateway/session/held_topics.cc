#include "gateway/session/held_topics.h"

#include <utility>

#include "gateway/jsonrpc/messages.h"

namespace belfry {

void HeldTopics::Hold(std::string_view topic) { MakeLive(topic); }

void HeldTopics::HoldForBackend(std::string_view topic) { MakeLive(topic).by_backend = true; }

void HeldTopics::HoldAutomatic(std::string_view topic) { MakeLive(topic).automatic = true; }

bool HeldTopics::Holds(std::string_view topic) const {
  const auto found = held_.find(topic);
  return found != held_.end() && !found->second.automatic;
}

void HeldTopics::Drop(std::string_view topic) {
  if (!Holds(topic)) return;
  fanout_.Leave(recipient_, topic);
  held_.erase(topic);
}

std::string HeldTopics::Revoke(const v1::Revoked& revoked) {
  const std::string& topic = revoked.topic();
  if (!Holds(topic) || (revoked.by_gate() && held_.at(topic).by_backend)) return {};
  Drop(topic);
  return TopicNotice("rt.revoked", topic, revoked.reason());
}

void HeldTopics::Suspend(std::string_view topic) {
  if (!Holds(topic)) return;
  fanout_.Leave(recipient_, topic);
  held_.at(topic).suspended = true;
}

void HeldTopics::SuspendAll() {
  for (auto& [topic, state] : held_) {
    fanout_.Leave(recipient_, topic);
    state.suspended = true;
  }
}

void HeldTopics::Clear() {
  SuspendAll();
  held_.clear();
}

std::vector<v1::Commands> HeldTopics::RestoreCommands() const {
  constexpr int kCommandsPerGroup = 1000;  // Keeps an item far below gRPC's limit.
  std::vector<v1::Commands> groups;
  for (const auto& [topic, state] : held_) {
    if (!state.suspended || state.automatic) continue;
    if (groups.empty() || groups.back().commands_size() == kCommandsPerGroup) groups.emplace_back();
    v1::Command& command = *groups.back().add_commands();
    command.set_topic(topic);
    command.mutable_subscribe()->set_restored(true);
    command.mutable_subscribe()->set_by_backend(state.by_backend);
  }
  return groups;
}

void HeldTopics::NoteDropped(std::string_view topic) {
  if (const auto found = held_.find(topic); found != held_.end()) found->second.dropped = true;
}

void HeldTopics::AnnounceDrops() {
  for (auto& [topic, state] : held_) {
    // A suspended topic's gap comes when its delivery resumes.
    if (std::exchange(state.dropped, false) && !state.suspended) {
      AnnounceGap(topic, "slow_consumer");
    }
  }
}

void HeldTopics::AnnounceGap(std::string_view topic, std::string_view reason) {
  fanout_.Send(recipient_, TopicNotice("rt.gap", topic, reason));
  fanout_.CountGap();
}

void HeldTopics::AnnounceGaps(std::string_view reason) {
  for (const auto& [topic, state] : held_) {
    if (!state.suspended) AnnounceGap(topic, reason);
  }
}

HeldTopics::HeldTopic& HeldTopics::MakeLive(std::string_view topic) {
  HeldTopic& state = held_[topic];
  fanout_.Join(recipient_, topic);
  if (std::exchange(state.suspended, false)) {
    AnnounceGap(topic, "broker_unavailable");
  }
  return state;
}

}  // namespace belfry
