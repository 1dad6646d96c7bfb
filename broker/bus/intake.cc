#include "broker/bus/intake.h"

#include <utility>

namespace belfry {

absl::Status Intake::Submit(size_t bytes, Step step) {
  if (bytes > 0 && waiting_bytes_ + bytes > kMaxWaitingBytes) {
    return absl::ResourceExhaustedError(
        "a gateway is at capacity and 128 MiB of calls wait for it; nothing was published");
  }
  waiting_bytes_ += bytes;
  jobs_.push_back({bytes, std::move(step)});
  Resume();
  return absl::OkStatus();
}

void Intake::Resume() {
  if (std::exchange(running_, true)) return;  // A step has submitted another.
  while (!jobs_.empty() && !blocked()) {
    Job job = std::move(jobs_.front());
    jobs_.pop_front();
    if (job.step()) {
      waiting_bytes_ -= job.bytes;
    } else {
      jobs_.push_back(std::move(job));
    }
  }
  running_ = false;
}

}  // namespace belfry
