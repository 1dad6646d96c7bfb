#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "broker/auth/api_key.h"
#include "broker/wiring/config.h"
#include "common/protocol/topic.h"
#include "common/rpc/loop.h"
#include "common/runtime/metrics.h"
#include "common/runtime/watched_file.h"

namespace belfry {

// Keeps NAMESPACES_FILE and KEYS_FILE in force while the broker runs. It reads and parses them on
// the main thread, so a slow disk delays no event, and changes the broker on its loop.
class SettingFiles {
 public:
  // Both are called on the loop.
  struct Hooks {
    std::function<void(const TopicRules&, std::function<void()> in_force)> change_namespaces;
    // It takes all the backends' keys, those of API_KEYS included.
    std::function<void(const std::vector<ApiKey>&)> change_keys;
  };

  SettingFiles(const BrokerConfig& config, Hooks hooks, Loop& loop, Metrics& metrics);

  // For the main thread. `force` is as for WatchedFile::Check.
  void Check(bool force);

  // For the loop. It is equal on brokers whose files, as they are in force, mean the same.
  uint32_t fingerprint() const { return fingerprint_; }

 private:
  absl::Status TakeNamespaces(std::string_view text);
  absl::Status TakeKeys(std::string_view text);
  void UpdateFingerprint();

  const BrokerConfig& config_;
  Hooks hooks_;
  Loop& loop_;
  WatchedFile namespaces_file_;
  WatchedFile keys_file_;

  // The rest belongs to the loop.
  std::string namespaces_;  // These two describe what is in force.
  std::string keys_;
  std::string newest_namespaces_;  // They are in force once no change is unfinished.
  size_t unfinished_changes_ = 0;
  uint32_t fingerprint_ = 0;
  Gauge& fingerprint_gauge_;
};

}  // namespace belfry
