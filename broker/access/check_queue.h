#pragma once

#include <deque>
#include <memory>
#include <string>

#include "broker/access/permit.h"
#include "common/text.h"

namespace belfry {

// The permits that wait to be checked. Rechecks get every second turn, so a crowd that reconnects
// cannot hold up a revocation, nor the reverse. The other turns go round the users, so a flood from
// one of them delays the rest by one check each.
class CheckQueue {
 public:
  // Does nothing if the permit is queued at least as urgently, or has been asked about.
  void Push(const std::shared_ptr<Permit>& permit, bool urgent);

  // Null if there is none.
  std::shared_ptr<Permit> Pop();

 private:
  using Lane = std::deque<std::shared_ptr<Permit>>;

  std::shared_ptr<Permit> PopEntry();

  Lane urgent_;
  StringMap<Lane> by_user_;
  std::deque<std::string> turns_;  // The keys of `by_user_`.
  bool urgent_turn_ = false;
};

}  // namespace belfry
