#include "broker/gateways/receipts.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "broker/gateways/downlinks.h"
#include "common/protocol/link_terms.h"

namespace belfry {

void Receipts::DropGateway(uint64_t gateway) {
  workers_.erase(gateway);
  std::vector<uint64_t> finished;
  for (auto& [id, pending] : pending_) {
    const auto lost = pending.owed.extract(gateway);
    if (lost.empty()) continue;
    pending.delivery.set_unconfirmed(pending.delivery.unconfirmed() + lost.mapped().sockets);
    if (pending.owed.empty()) finished.push_back(id);
  }
  for (const uint64_t id : finished) Expire(id);
}

uint64_t Receipts::Await(const Counts& expected, Done done) {
  PendingReceipt pending{.due_tick = ticks_ + kAnswerTime / Downlinks::kTick,
                         .done = std::move(done)};
  for (const auto& [gateway, sockets] : expected)
    pending.owed[gateway] = {sockets, workers_[gateway]};
  pending_.emplace(++last_id_, std::move(pending));
  return last_id_;
}

void Receipts::Receive(uint64_t gateway, const v1::Receipt& receipt) {
  const auto found = pending_.find(receipt.id());
  if (found == pending_.end() || !found->second.owed.contains(gateway)) return;
  PendingReceipt& pending = found->second;
  Owed& owed = pending.owed[gateway];
  const auto take = [&owed](uint32_t reported) {
    const uint32_t taken = std::min(reported, owed.sockets);
    owed.sockets -= taken;
    return taken;
  };
  pending.delivery.set_sent(pending.delivery.sent() + take(receipt.sent()));
  pending.delivery.set_dropped(pending.delivery.dropped() + take(receipt.dropped()));
  if (--owed.workers > 0) return;
  // No worker has the rest any more.
  pending.delivery.set_gone(pending.delivery.gone() + owed.sockets);
  pending.owed.erase(gateway);
  if (pending.owed.empty()) Expire(receipt.id());
}

void Receipts::Expire(uint64_t id) {
  auto node = pending_.extract(id);
  if (node.empty()) return;
  PendingReceipt& pending = node.mapped();
  for (const auto& [gateway, owed] : pending.owed) {
    pending.delivery.set_unconfirmed(pending.delivery.unconfirmed() + owed.sockets);
  }
  pending.done(pending.delivery);
}

void Receipts::Tick() {
  ++ticks_;
  while (!pending_.empty() && pending_.begin()->second.due_tick < ticks_) {
    Expire(pending_.begin()->first);
  }
}

}  // namespace belfry
