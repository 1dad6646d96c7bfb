#include "broker/access/check_queue.h"

#include <utility>

namespace belfry {
namespace {

template <typename Value>
Value TakeFront(std::deque<Value>& values) {
  Value front = std::move(values.front());
  values.pop_front();
  return front;
}

}  // namespace

void CheckQueue::Push(const std::shared_ptr<Permit>& permit, bool urgent) {
  const auto stage = urgent ? Permit::Stage::kQueuedUrgently : Permit::Stage::kQueued;
  if (permit->stage_ >= stage) return;
  permit->stage_ = stage;
  if (urgent) return urgent_.push_back(permit);
  Lane& lane = by_user_[permit->user()];
  if (lane.empty()) turns_.push_back(permit->user());
  lane.push_back(permit);
}

std::shared_ptr<Permit> CheckQueue::Pop() {
  // A permit that became urgent has left an entry behind.
  while (std::shared_ptr<Permit> permit = PopEntry()) {
    if (permit->stage_ == Permit::Stage::kIdle || permit->stage_ == Permit::Stage::kAsked) continue;
    permit->stage_ = Permit::Stage::kIdle;
    return permit;
  }
  return nullptr;
}

std::shared_ptr<Permit> CheckQueue::PopEntry() {
  urgent_turn_ = !urgent_turn_;
  if (!urgent_.empty() && (urgent_turn_ || turns_.empty())) return TakeFront(urgent_);
  if (turns_.empty()) return nullptr;
  std::string user = TakeFront(turns_);
  Lane& lane = by_user_.at(user);
  std::shared_ptr<Permit> permit = TakeFront(lane);
  if (lane.empty()) {
    by_user_.erase(user);
  } else {
    turns_.push_back(std::move(user));
  }
  return permit;
}

}  // namespace belfry
