#include "common/rpc/loop.h"

#include <grpc/support/time.h>
#include <utility>

namespace belfry {

void Loop::Start() {
  thread_ = std::thread([this] { Run(); });
}

void Loop::Stop() {
  if (thread_.joinable()) {
    Post([this] { running_ = false; });
    thread_.join();
  }
  {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(stopped_, true)) return;
  }
  queue_->Shutdown();
  void* tag = nullptr;
  bool ok = false;
  while (queue_->Next(&tag, &ok)) {
    if (tag != &wake_) DropTag(tag);
  }
  timers_.clear();
  deferred_.clear();
  when_idle_.clear();
  posted_.clear();
}

void Loop::Post(Task task) {
  const std::scoped_lock lock(mutex_);
  if (stopped_) return;
  posted_.push_back(std::move(task));
  if (posted_.size() == 1) wake_.Set(queue_.get(), gpr_inf_past(GPR_CLOCK_MONOTONIC), &wake_);
}

void Loop::After(Duration delay, Task task) {
  if (delay == Duration::zero()) return Defer(std::move(task));
  timers_.emplace(Clock::now() + delay, std::move(task));
}

void Loop::Every(Duration interval, Task task) {
  After(interval, [this, interval, task = std::move(task)]() mutable {
    task();
    Every(interval, std::move(task));
  });
}

void* Loop::Tag(Completion done) { return new Completion(std::move(done)); }

void Loop::DropTag(void* tag) { delete static_cast<Completion*>(tag); }

gpr_timespec Loop::WaitUntil() const {
  if (!when_idle_.empty()) return gpr_time_0(GPR_CLOCK_MONOTONIC);
  if (timers_.empty()) return gpr_inf_future(GPR_CLOCK_MONOTONIC);
  const std::chrono::nanoseconds wait = timers_.begin()->first - Clock::now();
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                      gpr_time_from_nanos(wait.count(), GPR_TIMESPAN));
}

void Loop::Run() {
  for (RunDue(); running_; RunDue()) {
    void* tag = nullptr;
    bool ok = false;
    if (queue_->AsyncNext(&tag, &ok, WaitUntil()) != grpc::CompletionQueue::GOT_EVENT) {
      idle_due_ = {};
      continue;
    }
    if (tag == &wake_) {
      RunPosted();
      continue;
    }
    const std::unique_ptr<Completion> done(static_cast<Completion*>(tag));
    RunTimers();
    (*done)(ok);
  }
}

void Loop::RunPosted() {
  std::vector<Task> tasks;
  {
    const std::scoped_lock lock(mutex_);
    tasks.swap(posted_);
  }
  RunTimers();
  for (const Task& task : tasks) task();
}

void Loop::RunTimers() {
  const Time now = Clock::now();
  while (!timers_.empty() && timers_.begin()->first <= now) {
    timers_.extract(timers_.begin()).mapped()();
  }
}

void Loop::RunDue() {
  RunTimers();
  do {
    if (!when_idle_.empty() && Clock::now() >= idle_due_) {
      for (const Task& task : std::exchange(when_idle_, {})) task();
      idle_due_ = Clock::now() + std::chrono::microseconds(500);
    }
    for (const Task& task : std::exchange(deferred_, {})) task();
  } while (!deferred_.empty());
}

}  // namespace belfry
