#include "common/protocol/topic_scope.h"

#include "common/protocol/topic.h"

namespace belfry {

TopicScope::TopicScope(const std::vector<std::string>& prefixes) {
  for (const std::string& prefix : prefixes) {
    if (prefix.ends_with(':')) {
      prefixes_.insert(CanonicalTopic(prefix));
      continue;
    }
    // A UUID before a slash keeps its letter case in a topic, and one at the end does not.
    const std::string whole = CanonicalTopic(prefix.substr(0, prefix.size() - 1));
    prefixes_.insert({prefix, whole + '/'});
    whole_topics_.insert(whole);
  }
}

bool TopicScope::Covers(std::string_view topic) const {
  if (!limited()) return true;
  for (size_t end = 0; end < topic.size(); ++end) {
    const std::string_view start = topic.substr(0, end + 1);
    if (IsPrefix(start) && prefixes_.contains(start)) return true;
  }
  return whole_topics_.contains(topic);
}

std::optional<std::string_view> TopicScope::NextAfter(std::string_view topic) const {
  std::optional<std::string_view> next;
  for (const Names* names : {&prefixes_, &whole_topics_}) {
    const auto found = names->upper_bound(topic);
    if (found != names->end() && (!next || *found < *next)) next = *found;
  }
  return next;
}

}  // namespace belfry
