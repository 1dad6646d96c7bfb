#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "broker/access/permit.h"
#include "common/base/fair_queue.h"

namespace belfry {

// The permits that wait to be checked. Rechecks get every second turn, so a crowd that reconnects
// cannot hold up a revocation, nor the reverse. Those turns go round the changes, so a revoke does
// not wait behind a recheck of everything. The other turns go round the users, so a flood from one
// of them delays the rest by one check each.
class CheckQueue {
 public:
  // For a caller who waits. Does nothing if the permit is queued already, or has been asked about.
  void Push(const std::shared_ptr<Permit>& permit);
  // For the round of a change. Does nothing if the permit has been asked about.
  void PushRecheck(const std::shared_ptr<Permit>& permit, uint64_t round);

  // Null if there is none.
  std::shared_ptr<Permit> Pop();

 private:
  FairQueue<uint64_t, std::shared_ptr<Permit>> by_round_;
  FairQueue<std::string, std::shared_ptr<Permit>> by_user_;
  bool recheck_turn_ = false;
};

}  // namespace belfry
