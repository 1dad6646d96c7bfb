#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace belfry {

inline constexpr size_t kMaxJsonDepth = 64;

// Checks that `text` is exactly one JSON value in UTF-8, without building or changing it. Numbers
// may have any length. The error says what is wrong and at which byte.
absl::Status CheckJson(std::string_view text, size_t max_depth = kMaxJsonDepth);

// The same check, for a caller that says in its own way where the fault is.
struct JsonFault {
  std::string problem;
  size_t offset;
  bool too_deep = false;
};
std::optional<JsonFault> FindJsonFault(std::string_view text, size_t max_depth = kMaxJsonDepth);

// These write `text`, which must be UTF-8, as a JSON string. Use them also to put a user's text
// into a log line.
std::string Quoted(std::string_view text);
void AppendQuoted(std::string& out, std::string_view text);

}  // namespace belfry
