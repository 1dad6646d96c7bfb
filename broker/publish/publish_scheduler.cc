#include "broker/publish/publish_scheduler.h"

#include <chrono>

#include "common/base/clock.h"

namespace belfry {

absl::Status PublishScheduler::Submit(size_t bytes, Step step) {
  if (bytes > 0 && waiting_bytes_ + bytes > kMaxWaitingBytes) {
    return absl::ResourceExhaustedError(
        "the broker or a gateway is at capacity and 64 MiB of calls wait; nothing was published");
  }
  waiting_bytes_ += bytes;
  local_jobs_.push_back({bytes, std::move(step)});
  Resume();
  return absl::OkStatus();
}

void PublishScheduler::SubmitFromPeers(Step step) {
  peer_jobs_.push_back({0, std::move(step)});
  Resume();
}

void PublishScheduler::Resume() {
  if (std::exchange(running_, true)) return;  // A step has submitted another job.
  const Time yield_at = Clock::now() + std::chrono::milliseconds(2);
  while (!blocked_here()) {
    const bool may_publish = !local_jobs_.empty() && !blocked();
    if (!may_publish && peer_jobs_.empty()) break;
    if (hooks_.yield && Clock::now() >= yield_at) {
      return hooks_.yield([this] {
        running_ = false;
        Resume();
      });
    }
    peers_turn_ = !peer_jobs_.empty() && !(may_publish && peers_turn_);
    std::deque<QueuedJob>& queue = peers_turn_ ? peer_jobs_ : local_jobs_;
    QueuedJob job = std::move(queue.front());
    queue.pop_front();
    if (job.step()) {
      waiting_bytes_ -= job.bytes;
    } else {
      queue.push_back(std::move(job));
    }
  }
  running_ = false;
}

}  // namespace belfry
