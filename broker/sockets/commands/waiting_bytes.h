#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "common/base/text.h"

namespace belfry {

// Counts and limits the memory that each user's commands hold while they wait at the broker. It
// must outlive its reservations.
class WaitingBytes {
 public:
  static constexpr size_t kMaxPerUser = size_t{8} << 20;
  // While all users together hold this much, each may hold only a little.
  static constexpr size_t kMaxTotal = size_t{64} << 20;
  static constexpr size_t kMaxPerUserWhenFull = size_t{64} << 10;

  // The bytes count for as long as this lives.
  class Reservation {
   public:
    Reservation(WaitingBytes& owner, std::string_view user, size_t bytes)
        : owner_(owner), user_(*owner.by_user_.try_emplace(user).first), bytes_(bytes) {
      user_.second += bytes;
      owner_.total_ += bytes;
    }
    ~Reservation() {
      owner_.total_ -= bytes_;
      user_.second -= bytes_;
      if (user_.second == 0) owner_.by_user_.erase(owner_.by_user_.find(user_.first));
    }
    Reservation(const Reservation&) = delete;
    Reservation& operator=(const Reservation&) = delete;

   private:
    WaitingBytes& owner_;
    std::pair<const std::string, size_t>& user_;
    size_t bytes_;
  };

  // Whether the user's next commands must be refused.
  bool Full(std::string_view user) const {
    if (total_ < kMaxPerUser) return false;
    const auto found = by_user_.find(user);
    return found != by_user_.end() &&
           found->second >= (total_ < kMaxTotal ? kMaxPerUser : kMaxPerUserWhenFull);
  }

  size_t total() const { return total_; }

 private:
  StableStringMap<size_t> by_user_;
  size_t total_ = 0;
};

}  // namespace belfry
