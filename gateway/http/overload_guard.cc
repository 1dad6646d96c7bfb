#include "gateway/http/overload_guard.h"

#include <spdlog/spdlog.h>
#include <algorithm>

#include "common/runtime/resources.h"

namespace belfry {
namespace {

constexpr uint64_t kReservedFiles = 32;

Counter& RefusalCounter(Metrics& metrics, const std::string& limit) {
  return metrics.AddCounter("belfry_gateway_overload_refusals_total",
                            "Connections and requests refused near a limit.", {{"limit", limit}});
}

// Returns whether the time `next` has come, and if so moves it on by `interval`.
bool Due(std::atomic<Time>& next, Duration interval) {
  const Time now = Clock::now();
  Time seen = next.load();
  return now >= seen && next.compare_exchange_strong(seen, now + interval);
}

}  // namespace

OverloadGuard::OverloadGuard(uint64_t max_memory_bytes, Metrics& metrics)
    : max_files_(UsableFiles()),
      max_memory_bytes_(max_memory_bytes),
      refused_for_files_(RefusalCounter(metrics, "files")),
      refused_for_memory_(RefusalCounter(metrics, "memory")) {
  metrics.AddGauge("belfry_gateway_max_memory_bytes", "MAX_MEMORY_BYTES, as it is in effect.")
      .Set(static_cast<double>(max_memory_bytes));
}

OverloadGuard::FileSupply OverloadGuard::FilesAfter(TcpSocket& accepted) {
  // The kernel gives out the lowest free descriptor, so all below this one are in use.
  const uint64_t left = max_files_ - std::min<uint64_t>(max_files_, accepted.native_handle());
  if (left > kReservedFiles + std::max(kReservedFiles, max_files_ / 50)) return FileSupply::kPlenty;
  if (left <= kReservedFiles) refused_for_files_.Increment();
  if (Due(next_warning_, std::chrono::minutes(1))) {
    spdlog::warn("refusing new sockets: near the limit of {} open files", max_files_);
  }
  return left > kReservedFiles ? FileSupply::kShort : FileSupply::kReserved;
}

bool OverloadGuard::RefusesSocket(bool short_of_files) {
  if (short_of_files) {
    refused_for_files_.Increment();
    return true;
  }
  if (Due(next_memory_check_, std::chrono::milliseconds(50))) {
    memory_short_ = ResidentBytes() + SocketBufferBytes() > max_memory_bytes_ / 4 * 3;
  }
  if (!memory_short_) return false;
  refused_for_memory_.Increment();
  if (Due(next_warning_, std::chrono::minutes(1))) {
    spdlog::warn("refusing new sockets: near the limit of {} bytes of memory", max_memory_bytes_);
  }
  return true;
}

}  // namespace belfry
