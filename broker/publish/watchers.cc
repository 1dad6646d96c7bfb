#include "broker/publish/watchers.h"

#include <algorithm>
#include <utility>

namespace belfry {
namespace {

constexpr size_t kBehindBytes = Watchers::kMailboxBytes / 8;
constexpr int kSlowTicks = 300;

v1::WatchResponse GapOn(std::string_view topic, const char* reason) {
  v1::WatchResponse response;
  response.mutable_gap()->set_topic(std::string(topic));
  response.mutable_gap()->set_reason(reason);
  return response;
}

}  // namespace

void Watchers::Watcher::Push(std::string message) {
  bytes += message.size();
  mailbox.push_back(std::move(message));
  if (mailbox.size() == 1) on_message();
}

Watchers::Id Watchers::Add(const std::vector<Topic>& topics, std::function<void()> on_message,
                           OnEnd on_end) {
  Watcher& watcher = watchers_[++last_id_];
  watcher.on_message = std::move(on_message);
  watcher.on_end = std::move(on_end);
  watcher.topics = topics;
  for (const Topic& topic : topics) by_topic_[topic.name].insert(&watcher);
  v1::WatchResponse ready;
  ready.set_ready(true);
  watcher.Push(ready.SerializeAsString());
  return last_id_;
}

void Watchers::Remove(Id id) {
  const auto removed = watchers_.extract(id);
  if (removed.empty()) return;
  behind_.erase(&removed.mapped());
  for (const Topic& topic : removed.mapped().topics) {
    const auto found = by_topic_.find(topic.name);
    found->second.erase(&removed.mapped());
    if (found->second.empty()) by_topic_.erase(found);
  }
}

void Watchers::EndAll(const absl::Status& why) {
  by_topic_.clear();
  behind_.clear();
  for (const auto& [id, watcher] : std::exchange(watchers_, {})) watcher.on_end(why);
}

void Watchers::EndIf(const std::function<absl::Status(const Topic&)>& check) {
  std::vector<std::pair<Id, absl::Status>> ending;
  for (const auto& [id, watcher] : watchers_) {
    absl::Status status;
    for (const Topic& topic : watcher.topics) status.Update(check(topic));
    if (!status.ok()) ending.emplace_back(id, status);
  }
  for (const auto& [id, why] : ending) {
    watchers_.at(id).on_end(why);
    Remove(id);
  }
}

std::optional<Watchers::Outgoing> Watchers::Take(Id id) {
  const auto found = watchers_.find(id);
  if (found == watchers_.end() || found->second.mailbox.empty()) return std::nullopt;
  Watcher& watcher = found->second;
  std::string message = std::move(watcher.mailbox.front());
  watcher.mailbox.pop_front();
  watcher.bytes -= message.size();
  if (watcher.bytes < kBehindBytes) behind_.erase(&watcher);
  if (watcher.mailbox.empty()) {
    for (const std::string& topic : std::exchange(watcher.missed, {})) {
      watcher.Push(GapOn(topic, "slow_consumer").SerializeAsString());
    }
  }
  return Outgoing{std::move(message), !watcher.mailbox.empty()};
}

void Watchers::Offer(std::string_view topic, const v1::Publication& publication) {
  if (!Watched(topic)) return;
  v1::WatchResponse response;
  v1::Event& event = *response.mutable_event();
  event.set_topic(std::string(topic));
  event.set_event(publication.event());
  *(publication.binary() ? event.mutable_binary() : event.mutable_json()) = publication.body();
  event.set_id(publication.id());
  if (publication.has_sender()) *event.mutable_from() = publication.sender();
  Offer(topic, response);
}

void Watchers::AnnounceGap(std::string_view topic) {
  if (Watched(topic)) Offer(topic, GapOn(topic, "broker_unavailable"));
}

void Watchers::AnnounceGaps() {
  for (const auto& [topic, watchers] : by_topic_) AnnounceGap(topic);
}

void Watchers::Offer(std::string_view topic, const v1::WatchResponse& response) {
  const std::string message = response.SerializeAsString();
  for (Watcher* watcher : by_topic_.at(topic)) {
    if (!watcher->missed.empty() || watcher->bytes + message.size() > kMailboxBytes) {
      watcher->missed.emplace(topic);
      watcher->slow_ticks = kSlowTicks;
      behind_.erase(watcher);
      continue;
    }
    watcher->Push(message);
    if (watcher->bytes < kBehindBytes || watcher->slow_ticks > 0) continue;
    watcher->fed_while_behind += message.size();
    if (watcher->fed_while_behind >= kPacedBytesPerTick) behind_.insert(watcher);
  }
}

void Watchers::Tick() {
  behind_.clear();
  for (auto& [id, watcher] : watchers_) {
    watcher.fed_while_behind = 0;
    watcher.slow_ticks = std::max(0, watcher.slow_ticks - 1);
  }
}

}  // namespace belfry
