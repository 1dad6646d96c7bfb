#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/btree_set.h"

namespace belfry {

// The topics that begin with any of some prefixes. `chat:acme/` also covers the topic `chat:acme`.
class TopicScope {
 public:
  // A prefix ends at a separator, so that `chat:acme/` cannot reach `chat:acme-2`.
  static bool IsPrefix(std::string_view text) { return text.ends_with(':') || text.ends_with('/'); }

  // With no prefixes it covers every topic.
  TopicScope() = default;
  explicit TopicScope(const std::vector<std::string>& prefixes);

  bool limited() const { return !prefixes_.empty(); }
  std::vector<std::string> prefixes() const { return {prefixes_.begin(), prefixes_.end()}; }

  // `topic` must be canonical.
  bool Covers(std::string_view topic) const;
  // For a topic that is not covered: no topic between it and the result is, in the order of bytes.
  // There is no result if no later topic is covered.
  std::optional<std::string_view> NextAfter(std::string_view topic) const;

 private:
  using Names = absl::btree_set<std::string, std::less<>>;

  Names prefixes_;
  Names whole_topics_;
};

}  // namespace belfry
