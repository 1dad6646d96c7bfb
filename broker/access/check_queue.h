#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "broker/access/permit.h"
#include "common/base/fair_queue.h"

namespace belfry {

// The permits that wait to be checked, in a fair order. Rechecks after a change alternate with
// checks that a caller waits for, so a crowd that reconnects cannot hold up a revocation, nor the
// reverse. Among rechecks, changes take turns, so a revoke does not wait behind a recheck of
// everything. Among the other checks, users take turns.
class CheckQueue {
 public:
  // For a caller who waits. Does nothing if the permit is queued already, or has been asked about.
  void Push(const std::shared_ptr<Permit>& permit);
  // For the rechecks that a change has caused. Does nothing if the permit has been asked about.
  void PushRecheck(const std::shared_ptr<Permit>& permit, uint64_t round);

  // Null if there is none.
  std::shared_ptr<Permit> Pop();

 private:
  FairQueue<uint64_t, std::shared_ptr<Permit>> by_round_;
  FairQueue<std::string, std::shared_ptr<Permit>> by_user_;
  bool recheck_turn_ = false;
};

}  // namespace belfry
