#include "broker/auth/lockouts.h"

#include <algorithm>

#include "common/base/clock.h"

namespace belfry {

void Lockouts::CutOff(const v1::Removal::CutOff& cut_off) {
  auto& [moment, last_token_at] = cut_offs_[cut_off.user()];
  moment = std::max(moment, FromTimestamp(cut_off.moment()));
  last_token_at = std::max(last_token_at, FromTimestamp(cut_off.last_token_at()));
}

bool Lockouts::IsCutOff(const v1::Principal& who) const {
  const auto found = cut_offs_.find(who.user());
  if (found == cut_offs_.end()) return false;
  return FromTimestamp(who.signed_in_at()) < found->second.moment ||
         (!who.minted_by_backend() && IssuedAt(who) <= found->second.last_token_at);
}

absl::Time Lockouts::IssuedAt(const v1::Principal& who) {
  return FromTimestamp(who.has_postdated_to() ? who.postdated_to() : who.signed_in_at());
}

bool Lockouts::IsPostdated(const v1::Principal& who, absl::Time now) {
  return !who.minted_by_backend() && IssuedAt(who) >= now;
}

void Lockouts::NotePostdated(const v1::Principal& who, absl::Time now) {
  if (now >= next_sweep_) {
    absl::erase_if(postdated_, [now](const auto& entry) { return entry.second < now; });
    next_sweep_ = now + absl::Seconds(10);
  }
  absl::Time& latest = postdated_[who.user()];
  latest = std::max(latest, IssuedAt(who));
}

absl::Time Lockouts::LastPostdated(std::string_view user) const {
  const auto found = postdated_.find(user);
  return found == postdated_.end() ? absl::InfinitePast() : found->second;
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
