#include "broker/bus/lockouts.h"

#include <algorithm>

#include "common/clock.h"

namespace belfry {

void Lockouts::CutOff(const std::string& user, absl::Time moment) {
  absl::Time& cut_off = cut_offs_[user];
  // A Timestamp that Belfry makes has whole microseconds.
  cut_off = std::max(cut_off, FromTimestamp(ToTimestamp(moment)));
}

bool Lockouts::IsCutOff(const v1::Principal& who) const {
  const auto found = cut_offs_.find(who.user());
  return found != cut_offs_.end() && FromTimestamp(who.signed_in_at()) < found->second;
}

void Lockouts::KeepClosed(ConnectionId id, v1::Refusal refusal) {
  const auto [entry, added] = closed_.try_emplace(id, refusal);
  if (refusal == v1::REFUSAL_REMOVED) entry->second = refusal;
  if (added) closed_by_age_.push_back(id);
  if (closed_by_age_.size() <= kMaxConnections) return;
  closed_.erase(closed_by_age_.front());
  closed_by_age_.pop_front();
}

v1::Refusal Lockouts::RefusalFor(ConnectionId id) const {
  const auto found = closed_.find(id);
  return found == closed_.end() ? v1::REFUSAL_UNSPECIFIED : found->second;
}

}  // namespace belfry
