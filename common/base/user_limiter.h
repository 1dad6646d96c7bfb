#pragma once

#include <functional>
#include <list>
#include <string>
#include <utility>

#include "common/base/text.h"

namespace belfry {

// Lets each user have a few calls under way, and keeps their other calls waiting in order. So one
// user's backlog is never in front of another user's call. For one thread.
class UserLimiter {
 public:
  static constexpr size_t kMaxRunning = 2;
  static constexpr size_t kMaxWaiting = 500;

  // Calls `start` now, or when it is this call's turn. Returns false if too many are waiting.
  bool Submit(const std::string& user, std::function<void()> start) {
    Calls& calls = by_user_[user];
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

  // Must be called once for each call that has started.
  void Finish(const std::string& user) {
    const auto found = by_user_.find(user);
    Calls& calls = found->second;
    if (calls.waiting.empty()) {
      if (--calls.running == 0) by_user_.erase(found);
      return;
    }
    const std::function<void()> start = std::move(calls.waiting.front());
    calls.waiting.pop_front();
    start();
  }

 private:
  struct Calls {
    size_t running = 0;
    std::list<std::function<void()>> waiting;
  };

  StringMap<Calls> by_user_;
};

}  // namespace belfry
