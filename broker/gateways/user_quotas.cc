#include "broker/gateways/user_quotas.h"

namespace belfry {

void UserShares::Add(std::string_view user, uint64_t weight) {
  added_ += weight;
  if (user.empty()) return;
  const bool same_payer = !charges_.empty() && charges_.back().payer->first == user;
  // Small charges are merged, though never so many that they would be settled much too late.
  if (!same_payer || charges_.back().weight >= kShare / 16) {
    charges_.push_back({same_payer ? charges_.back().payer : &*totals_.try_emplace(user).first});
  }
  Charge& charge = charges_.back();
  charge.weight += weight;
  charge.end = added_;
  auto& [name, total] = *charge.payer;
  total += weight;
  if (total < kShare || total - weight >= kShare) return;
  ++throttled_;
  on_change_(name, true);
}

void UserShares::Finish(uint64_t weight) { SettleThrough(finished_ += weight); }

void UserShares::SettleThrough(uint64_t end) {
  for (; !charges_.empty() && charges_.front().end <= end; charges_.pop_front()) {
    const uint64_t weight = charges_.front().weight;
    auto& [name, total] = *charges_.front().payer;
    total -= weight;
    if (total < kShare && total + weight >= kShare) {
      --throttled_;
      on_change_(name, false);
    }
    if (total == 0) totals_.erase(totals_.find(name));
  }
}

}  // namespace belfry
