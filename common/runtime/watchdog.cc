#include "common/runtime/watchdog.h"

#include <spdlog/spdlog.h>
#include <utility>

#include "absl/strings/str_join.h"

namespace belfry {

void Watchdog::Watch(std::string name, Post post) {
  loops_.push_back({std::move(name), std::move(post)});
}

void Watchdog::Tick() {
  for (Watched& loop : loops_) {
    if (loop.answered->exchange(false)) {
      if (loop.stuck()) spdlog::warn("{} is running again", loop.name);
      loop.silent_ticks = 0;
    } else if (++loop.silent_ticks == kStuckTicks) {
      spdlog::error("{} has been stuck for {} s", loop.name, kStuckTicks * kTick.count());
    }
    // Post a probe even if earlier ones still wait. A loop that is working through a long queue
    // then keeps meeting probes, and is not taken for stuck.
    loop.post([answered = loop.answered] { *answered = true; });
  }
}

absl::Status Watchdog::Health() const {
  std::vector<std::string> stuck;
  for (const Watched& loop : loops_) {
    if (loop.stuck()) stuck.push_back(loop.name);
  }
  if (stuck.empty()) return absl::OkStatus();
  return absl::UnavailableError(fmt::format(
      "stuck for {} s or more: {}", kStuckTicks * kTick.count(), absl::StrJoin(stuck, ", ")));
}

}  // namespace belfry
