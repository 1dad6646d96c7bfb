#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "common/base/text.h"

namespace belfry {

// Counts how much of one link's unfinished weight each user has caused. A user who has a whole
// quota is throttled, so one user's work delays anybody else's event by a few milliseconds at most.
class UserQuotas {
 public:
  static constexpr uint64_t kQuota = uint64_t{256} << 10;

  // Called when a user reaches their quota, and when they fall below it. It must not call back in.
  using OnChange = std::function<void(const std::string& user, bool throttled)>;

  explicit UserQuotas(OnChange on_change) : on_change_(std::move(on_change)) {}

  // Must be told of all weight, in the order of the link. With an empty `user`, nobody pays.
  void Add(std::string_view user, uint64_t weight);
  // The gateway has finished this much more of it.
  void Finish(uint64_t weight);
  // Forgets what every user has caused so far.
  void ClearDebts() { SettleThrough(added_); }

  bool any_throttled() const { return throttled_ > 0; }

 private:
  using Totals = StableStringMap<uint64_t>;

  struct Debt {
    Totals::value_type* payer;
    uint64_t weight;
    uint64_t end;  // It is settled once this much of the link's weight has been finished.
  };

  void SettleThrough(uint64_t end);

  OnChange on_change_;
  Totals totals_;
  std::deque<Debt> debts_;
  uint64_t added_ = 0;
  uint64_t finished_ = 0;
  size_t throttled_ = 0;
};

}  // namespace belfry
