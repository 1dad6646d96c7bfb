#include "broker/publish/publish_scheduler.h"

#include "common/base/clock.h"

namespace belfry {

absl::Status Intake::Submit(size_t bytes, Step step) {
  if (bytes > 0 && waiting_bytes_ + bytes > kMaxWaitingBytes) {
    return absl::ResourceExhaustedError(
        "the broker or a gateway is at capacity and 64 MiB of calls wait; nothing was published");
  }
  waiting_bytes_ += bytes;
  jobs_.push_back({bytes, std::move(step)});
  Resume();
  return absl::OkStatus();
}

void Intake::SubmitArrivals(Step step) {
  arrivals_.push_back({0, std::move(step)});
  Resume();
}

void Intake::Resume() {
  if (std::exchange(running_, true)) return;  // A step has submitted another.
  const Time pause_at = Clock::now() + std::chrono::milliseconds(2);
  while (!blocked_here()) {
    const bool may_publish = !jobs_.empty() && !blocked();
    if (!may_publish && arrivals_.empty()) break;
    if (postpone_ && Clock::now() >= pause_at) {
      return postpone_([this] {
        running_ = false;
        Resume();
      });
    }
    arrivals_turn_ = !arrivals_.empty() && !(may_publish && arrivals_turn_);
    std::deque<Job>& line = arrivals_turn_ ? arrivals_ : jobs_;
    Job job = std::move(line.front());
    line.pop_front();
    if (job.step()) {
      waiting_bytes_ -= job.bytes;
    } else {
      line.push_back(std::move(job));
    }
  }
  running_ = false;
}

}  // namespace belfry
