#include "broker/gateways/receipts.h"

#include <algorithm>
#include <vector>

#include "broker/gateways/downlinks.h"
#include "common/protocol/link_terms.h"

namespace belfry {

void Receipts::DropGateway(uint64_t gateway) {
  workers_.erase(gateway);
  std::vector<uint64_t> finished;
  for (auto& [id, waiter] : waiters_) {
    const auto lost = waiter.owed.extract(gateway);
    if (lost.empty()) continue;
    waiter.delivery.set_unconfirmed(waiter.delivery.unconfirmed() + lost.mapped().sockets);
    if (waiter.owed.empty()) finished.push_back(id);
  }
  for (const uint64_t id : finished) Expire(id);
}

uint64_t Receipts::Await(const Counts& expected, Done done) {
  Waiter waiter{.due_tick = ticks_ + kAnswerTime / Downlinks::kTick, .done = std::move(done)};
  for (const auto& [gateway, sockets] : expected)
    waiter.owed[gateway] = {sockets, workers_[gateway]};
  waiters_.emplace(++last_id_, std::move(waiter));
  return last_id_;
}

void Receipts::Receive(uint64_t gateway, const v1::Receipt& receipt) {
  const auto found = waiters_.find(receipt.id());
  if (found == waiters_.end() || !found->second.owed.contains(gateway)) return;
  Waiter& waiter = found->second;
  Owed& owed = waiter.owed[gateway];
  const auto take = [&owed](uint32_t reported) {
    const uint32_t taken = std::min(reported, owed.sockets);
    owed.sockets -= taken;
    return taken;
  };
  waiter.delivery.set_sent(waiter.delivery.sent() + take(receipt.sent()));
  waiter.delivery.set_dropped(waiter.delivery.dropped() + take(receipt.dropped()));
  if (--owed.workers > 0) return;
  // No worker has the rest any more.
  waiter.delivery.set_gone(waiter.delivery.gone() + owed.sockets);
  waiter.owed.erase(gateway);
  if (waiter.owed.empty()) Expire(receipt.id());
}

void Receipts::Expire(uint64_t id) {
  auto node = waiters_.extract(id);
  if (node.empty()) return;
  Waiter& waiter = node.mapped();
  for (const auto& [gateway, owed] : waiter.owed) {
    waiter.delivery.set_unconfirmed(waiter.delivery.unconfirmed() + owed.sockets);
  }
  waiter.done(waiter.delivery);
}

void Receipts::Tick() {
  ++ticks_;
  while (!waiters_.empty() && waiters_.begin()->second.due_tick < ticks_) {
    Expire(waiters_.begin()->first);
  }
}

}  // namespace belfry
