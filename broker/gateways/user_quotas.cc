#include "broker/gateways/user_quotas.h"

namespace belfry {

void UserQuotas::Add(std::string_view user, uint64_t weight) {
  added_ += weight;
  if (user.empty()) return;
  const bool same_payer = !debts_.empty() && debts_.back().payer->first == user;
  // Small debts are merged, though never so many that they would be settled much too late.
  if (!same_payer || debts_.back().weight >= kQuota / 16) {
    debts_.push_back({same_payer ? debts_.back().payer : &*totals_.try_emplace(user).first});
  }
  Debt& debt = debts_.back();
  debt.weight += weight;
  debt.end = added_;
  auto& [name, total] = *debt.payer;
  total += weight;
  if (total < kQuota || total - weight >= kQuota) return;
  ++throttled_;
  on_change_(name, true);
}

void UserQuotas::Finish(uint64_t weight) { SettleThrough(finished_ += weight); }

void UserQuotas::SettleThrough(uint64_t end) {
  for (; !debts_.empty() && debts_.front().end <= end; debts_.pop_front()) {
    const uint64_t weight = debts_.front().weight;
    auto& [name, total] = *debts_.front().payer;
    total -= weight;
    if (total < kQuota && total + weight >= kQuota) {
      --throttled_;
      on_change_(name, false);
    }
    if (total == 0) totals_.erase(totals_.find(name));
  }
}

}  // namespace belfry
