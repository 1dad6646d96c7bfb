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
// Post and Stop are for any thread. The rest is for the loop's own thread, or for before Start.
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

  // Does nothing after Stop.
  void Post(Task task);

  // Runs `task` once the current callback has returned, before the loop waits again.
  void Defer(Task task) { deferred_.push_back(std::move(task)); }

  // For writes, which cost much the same however much they carry. Runs `task`, in order, once no
  // input is waiting. A busy loop runs these twice a millisecond, and an idle one at once,
  // ahead of what was deferred.
  void WhenIdle(Task task) { when_idle_.push_back(std::move(task)); }

  // For a reply to a publisher, which must not delay the events that it has caused. Runs `task`, in
  // order, after the writes that the current callback has asked for with Defer or WhenIdle.
  void AfterWrites(Task task) {
    Defer([this, task = std::move(task)]() mutable { WhenIdle(std::move(task)); });
  }

  Now now() const override { return Now::Read(); }
  void After(Duration delay, Task task) override;
  void Every(Duration interval, Task task);

  // The tag for one gRPC operation. The loop calls `done`, then destroys it.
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
