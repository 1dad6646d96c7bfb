#pragma once

#include <functional>
#include <list>
#include <string>
#include <utility>

#include "common/base/text.h"

namespace belfry {

// Limits how many calls each user has running, and queues the user's other calls in order. One
// user's backlog therefore never delays another user's call. Not thread-safe.
class UserLimiter {
 public:
  static constexpr size_t kMaxRunning = 2;
  static constexpr size_t kMaxWaiting = 500;

  // Calls `start` now, or when it is this call's turn. Returns false if too many are waiting.
  bool Submit(const std::string& user, std::function<void()> start) {
    UserCalls& calls = by_user_[user];
    if (calls.running < kMaxRunning) {
      ++calls.running;
      start();
    } else if (calls.waiting.size() < kMaxWaiting) {
      calls.waiting.push_back(std::move(start));
    } else {
      return false;
    }
    return true;
  }

  // Ends one of the user's running calls, and starts their next. Call it once for each call that
  // has started.
  void Finish(const std::string& user) {
    const auto found = by_user_.find(user);
    UserCalls& calls = found->second;
    if (calls.waiting.empty()) {
      if (--calls.running == 0) by_user_.erase(found);
      return;
    }
    const std::function<void()> start = std::move(calls.waiting.front());
    calls.waiting.pop_front();
    start();
  }

 private:
  struct UserCalls {
    size_t running = 0;
    std::list<std::function<void()>> waiting;
  };

  StringMap<UserCalls> by_user_;
};

}  // namespace belfry
