#include "broker/gateways/downlinks.h"

#include <spdlog/spdlog.h>
#include <algorithm>

namespace belfry {
namespace {

// Copying a frame to one more socket costs about this many times less than taking it off the link.
constexpr uint64_t kDeliveriesPerItem = 64;

}  // namespace

void Downlinks::Add(uint64_t gateway, uint64_t window, std::function<void()> on_change) {
  links_.emplace(gateway, Downlink{window, std::move(on_change),
                                   UserQuotas(std::bind_front(&Downlinks::OnQuota, this))});
}

void Downlinks::Remove(uint64_t gateway) {
  if (const auto removed = links_.extract(gateway)) removed.mapped().quotas.ClearDebts();
  congested_.erase(gateway);
}

void Downlinks::Send(ConnectionId to, v1::Down& item) {
  item.set_connection(to.number);
  ItemQueue::Encode(item, scratch_);
  Send(to.gateway, scratch_, /*deliveries=*/0);
}

void Downlinks::Refuse(ConnectionId id, v1::Refusal refusal) {
  v1::Down answer;
  answer.set_refused(refusal);
  Send(id, answer);
}

void Downlinks::SendToAll(v1::Down& item) {
  for (const auto& [gateway, link] : links_) Send({gateway, 0}, item);
}

void Downlinks::Send(uint64_t gateway, std::string_view encoded, uint64_t deliveries) {
  const auto found = links_.find(gateway);
  if (found == links_.end()) return;
  Downlink& link = found->second;
  const uint64_t fan_out = deliveries * encoded.size() / kDeliveriesPerItem;
  link.queue.Push(encoded, fan_out);
  link.quotas.Add(link.stalled() ? std::string_view() : payer_, encoded.size() + fan_out);
  Changed(gateway, link);
}

std::optional<std::string> Downlinks::Take(uint64_t gateway) {
  Downlink& link = links_.at(gateway);
  if (link.queue.empty() || link.unfinished >= link.window) return std::nullopt;
  ItemQueue::Message message = link.queue.Pop();
  link.unfinished += message.weight;
  v1::ConnectResponse trailer;
  trailer.set_weight(message.weight);
  trailer.set_waited_micros((Clock::now() - message.begun) / std::chrono::microseconds(1));
  trailer.set_credit_at_once(link.quotas.any_throttled());
  trailer.AppendToString(&message.bytes);
  return std::move(message.bytes);
}

bool Downlinks::Full(uint64_t gateway) const {
  const Downlink& link = links_.at(gateway);
  return link.queue.bytes() > kMaxBytes ||
         (link.stalled() && link.queue.weight() > kMaxStalledWeight);
}

void Downlinks::Supersede(const v1::GatewayHello& hello) {
  const auto found = links_.find(hello.boot_id());
  if (found == links_.end()) return;
  found->second.attempt_elsewhere = std::max(found->second.attempt_elsewhere, hello.attempt());
  found->second.on_change();
}

Downlinks::Totals Downlinks::Backlog() const {
  Totals totals;
  for (const auto& [gateway, link] : links_) {
    totals.bytes += link.queue.bytes();
    totals.working_bytes += link.stalled() ? 0 : link.queue.bytes();
    totals.stalled += link.stalled() ? 1 : 0;
  }
  return totals;
}

void Downlinks::Credit(uint64_t gateway, const v1::Credit& credit) {
  if (credit.weight() == 0 && !credit.working()) return;
  Downlink& link = links_.at(gateway);
  if (link.stalled()) spdlog::info("gateway {:016x} is working again", gateway);
  const uint64_t finished = std::min(credit.weight(), link.unfinished);
  link.unfinished -= finished;
  link.quotas.Finish(finished);
  link.idle_ticks = 0;
  Changed(gateway, link);
}

void Downlinks::Tick() {
  for (auto& [gateway, link] : links_) {
    if (link.stalled() || (link.unfinished == 0 && link.queue.empty())) continue;
    ++link.idle_ticks;
    if (!link.stalled()) continue;
    ++stalls_;
    link.quotas.ClearDebts();
    spdlog::warn("gateway {:016x} has stalled; publishers no longer wait for it", gateway);
    Changed(gateway, link);
  }
}

void Downlinks::Changed(uint64_t gateway, const Downlink& link) {
  if (!link.stalled() && link.unfinished + link.queue.weight() >= link.window) {
    congested_.insert(gateway);
  } else if (congested()) {
    congested_.erase(gateway);
  }
  link.on_change();
}

void Downlinks::OnQuota(const std::string& user, bool full) {
  uint32_t& links = throttled_[user];
  if (full ? links++ > 0 : --links > 0) return;
  if (!full) throttled_.erase(user);
  on_throttle_(user, full);
}

}  // namespace belfry
