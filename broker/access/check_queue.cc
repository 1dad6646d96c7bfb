#include "broker/access/check_queue.h"

namespace belfry {

void CheckQueue::Push(const std::shared_ptr<Permit>& permit) {
  if (permit->stage_ >= Permit::Stage::kQueuedForCaller) return;
  permit->stage_ = Permit::Stage::kQueuedForCaller;
  by_user_.Push(permit->user(), permit);
}

void CheckQueue::PushRecheck(const std::shared_ptr<Permit>& permit, uint64_t round) {
  if (permit->stage_ == Permit::Stage::kIdle) permit->stage_ = Permit::Stage::kQueuedForRound;
  if (permit->stage_ != Permit::Stage::kAsked) by_round_.Push(round, permit);
}

std::shared_ptr<Permit> CheckQueue::Pop() {
  while (!by_round_.empty() || !by_user_.empty()) {
    recheck_turn_ = !by_round_.empty() && (!recheck_turn_ || by_user_.empty());
    std::shared_ptr<Permit> permit = recheck_turn_ ? by_round_.Pop() : by_user_.Pop();
    // A permit that was queued twice has left an entry behind.
    if (permit->stage_ == Permit::Stage::kIdle || permit->stage_ == Permit::Stage::kAsked) continue;
    permit->stage_ = Permit::Stage::kIdle;
    return permit;
  }
  return nullptr;
}

}  // namespace belfry
