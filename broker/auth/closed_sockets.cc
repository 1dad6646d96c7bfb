#include "broker/auth/closed_sockets.h"

namespace belfry {

void ClosedSockets::KeepClosed(ConnectionId id, v1::Refusal refusal) {
  const auto [entry, added] = closed_.try_emplace(id, refusal);
  if (refusal == v1::REFUSAL_REMOVED) entry->second = refusal;
  if (added) closed_by_age_.push_back(id);
  if (closed_by_age_.size() <= kMaxSockets) return;
  closed_.erase(closed_by_age_.front());
  closed_by_age_.pop_front();
}

v1::Refusal ClosedSockets::RefusalFor(ConnectionId id) const {
  const auto found = closed_.find(id);
  return found == closed_.end() ? v1::REFUSAL_UNSPECIFIED : found->second;
}

}  // namespace belfry
