#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <stop_token>
#include <thread>
#include <utility>
#include <vector>

namespace belfry {

// A pool of threads for work that blocks. Each thread constructs a `Tool` of its own, such as a
// database connection, from its stop token, and passes that to the tasks that it runs.
template <typename Tool>
class ThreadPool {
 public:
  using Task = std::function<void(Tool&)>;

  explicit ThreadPool(size_t threads) {
    while (threads_.size() < threads) {
      threads_.emplace_back([this](const std::stop_token& stop) { Run(stop); });
    }
  }

  ~ThreadPool() { Stop(); }

  // Tells the threads to end, and does not wait for them.
  void RequestStop() {
    for (std::jthread& thread : threads_) thread.request_stop();
  }

  // Joins the threads, and drops the tasks that have not begun.
  void Stop() {
    RequestStop();
    threads_.clear();
    tasks_.clear();
  }

  // Queues `task`. It may be called on any thread. The queue has no limit, so the caller must have
  // one.
  void Post(Task task) {
    {
      const std::scoped_lock lock(mutex_);
      tasks_.push_back(std::move(task));
    }
    wake_.notify_one();
  }

 private:
  void Run(const std::stop_token& stop) {
    Tool tool(stop);
    while (const Task task = Take(stop)) task(tool);
  }

  Task Take(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    wake_.wait(lock, stop, [this] { return !tasks_.empty(); });
    if (stop.stop_requested()) return nullptr;
    Task task = std::move(tasks_.front());
    tasks_.pop_front();
    return task;
  }

  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::deque<Task> tasks_;
  std::vector<std::jthread> threads_;
};

}  // namespace belfry
