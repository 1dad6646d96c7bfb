#include "broker/wiring/setting_files.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <algorithm>
#include <cstring>
#include <utility>

#include "common/base/digest.h"

namespace belfry {
namespace {

// It is equal for equal sets of keys, in whatever order.
std::string DescribeKeys(const std::vector<ApiKey>& keys) {
  std::vector<std::string> lines;
  lines.reserve(keys.size());
  for (const auto& [name, digest, rights, topics] : keys) {
    lines.push_back(fmt::format("{}\t{}\t{}\t{}", digest, name, rights.to_ulong(),
                                fmt::join(topics.prefixes(), "\t")));
  }
  std::ranges::sort(lines);
  return Sha256(fmt::format("{}", fmt::join(lines, "\n")));
}

}  // namespace

SettingFiles::SettingFiles(const BrokerConfig& config, Hooks hooks, Loop& loop, Metrics& metrics)
    : config_(config),
      hooks_(std::move(hooks)),
      loop_(loop),
      namespaces_file_(config.namespaces_file, std::bind_front(&SettingFiles::TakeNamespaces, this),
                       metrics),
      keys_file_(config.keys_file, std::bind_front(&SettingFiles::TakeKeys, this), metrics),
      namespaces_(config.bus.rules.topics.DescribeNamespaces()),
      keys_(DescribeKeys(config.named_keys)),
      fingerprint_gauge_(metrics.AddGauge("belfry_broker_settings_fingerprint",
                                          "A hash of the namespaces and the named keys that are in "
                                          "force, to compare brokers by.")) {
  UpdateFingerprint();
}

void SettingFiles::Check(bool force) {
  namespaces_file_.Check(force);
  keys_file_.Check(force);
}

absl::Status SettingFiles::TakeNamespaces(std::string_view text) {
  absl::StatusOr<TopicRules> rules = config_.ParseNamespaces(text);
  if (!rules.ok()) return rules.status();
  loop_.Post([this, next = *std::move(rules)] {
    newest_namespaces_ = next.DescribeNamespaces();
    ++unfinished_changes_;
    hooks_.change_namespaces(next, [this] {
      if (--unfinished_changes_ > 0) return;
      namespaces_ = newest_namespaces_;
      UpdateFingerprint();
      spdlog::info("reloaded BELFRY_NAMESPACES_FILE, which is now in force");
    });
  });
  return absl::OkStatus();
}

absl::Status SettingFiles::TakeKeys(std::string_view text) {
  absl::StatusOr<std::vector<ApiKey>> keys = config_.ParseKeys(text);
  if (!keys.ok()) return keys.status();
  loop_.Post([this, named = *std::move(keys)] {
    hooks_.change_keys(config_.WithApiKeys(named));
    keys_ = DescribeKeys(named);
    UpdateFingerprint();
    spdlog::info("reloaded BELFRY_KEYS_FILE, which is now in force");
  });
  return absl::OkStatus();
}

void SettingFiles::UpdateFingerprint() {
  std::memcpy(&fingerprint_, Sha256(keys_ + namespaces_).data(), sizeof(fingerprint_));
  fingerprint_gauge_.Set(fingerprint_);
}

}  // namespace belfry
