#pragma once

#include <grpcpp/alarm.h>
#include <grpcpp/completion_queue.h>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/container/btree_map.h"
#include "common/base/clock.h"

namespace belfry {

// A thread that drives one gRPC completion queue, with timers and posted tasks. gRPC's callback
// API would be less code, but its threads sleep for 100 ms after an idle second.
//
// A timer runs before any input that came after its time, even if the process was frozen. That is
// what stops a broker from delivering on a lease that has run out.
//
// Post and Stop may be called on any thread. Call the other methods on the loop's own thread, or
// before Start.
class Loop final : public Scheduler {
 public:
  using Task = std::function<void()>;
  using Completion = std::function<void(bool ok)>;

  explicit Loop(std::unique_ptr<grpc::CompletionQueue> queue) : queue_(std::move(queue)) {}
  ~Loop() override { Stop(); }

  void Start();

  // Runs the tasks posted so far and joins the thread; no other callback runs. Every call on the
  // queue must have ended or been cancelled.
  void Stop();

  // Runs `task` on the loop's thread. After Stop, the task is dropped.
  void Post(Task task);

  // Runs `task` once the current callback has returned, before the loop waits again.
  void Defer(Task task) { deferred_.push_back(std::move(task)); }

  // Runs `task` once no input is waiting. Use it for writes, which cost much the same however much
  // they carry. Such tasks run in order: twice a millisecond on a busy loop, and at once, ahead of
  // deferred tasks, on an idle one.
  void WhenIdle(Task task) { when_idle_.push_back(std::move(task)); }

  // Runs `task` after the writes that the current callback has asked for with Defer or WhenIdle.
  // Such tasks run in order. Use it for a reply to a publisher, which must not delay the events
  // that the publisher has caused.
  void AfterWrites(Task task) {
    Defer([this, task = std::move(task)]() mutable { WhenIdle(std::move(task)); });
  }

  Now now() const override { return Now::Read(); }
  void After(Duration delay, Task task) override;
  void Every(Duration interval, Task task);

  // Returns the tag for one gRPC operation. When the operation ends, the loop calls `done` and
  // destroys the tag.
  static void* Tag(Completion done);
  // Destroys a tag that gRPC will never return.
  static void DropTag(void* tag);

  grpc::CompletionQueue* queue() { return queue_.get(); }

 private:
  void Run();
  void RunPosted();
  void RunTimers();
  void RunDue();
  gpr_timespec WaitUntil() const;

  std::unique_ptr<grpc::CompletionQueue> queue_;
  absl::btree_multimap<Time, Task> timers_;
  std::vector<Task> deferred_;
  std::vector<Task> when_idle_;
  Time idle_due_;
  bool running_ = true;

  std::mutex mutex_;  // Guards the three below.
  std::vector<Task> posted_;
  grpc::Alarm wake_;  // Set while `posted_` has tasks.
  bool stopped_ = false;

  std::thread thread_;
};

}  // namespace belfry
