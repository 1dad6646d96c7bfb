#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "common/protocol/topic.h"

namespace belfry {

// What a broker has, of the things that a namespace may need.
struct Facilities {
  bool moderator = false;
};

// Returns `rules` with the namespaces that `text`, the contents of NAMESPACES_FILE, defines.
// A failure says at which line and column the mistake is.
absl::StatusOr<TopicRules> WithNamespaces(TopicRules rules, std::string_view text, Facilities has);

}  // namespace belfry
