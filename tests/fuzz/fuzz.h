#pragma once

#include <simdjson.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "common/protocol/topic.h"

namespace belfry::fuzz {

// Each takes one input, and aborts if a rule is broken.
void Topics(std::string_view input);
void SessionText(std::string_view input);
void BinaryFrames(std::string_view input);
void Tokens(std::string_view input);
void Query(std::string_view input);
void LinkMessages(std::string_view input);

inline void Require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "broken: %s\n", rule);
  std::abort();
}

inline bool IsUtf8(std::string_view text) {
  return simdjson::validate_utf8(text.data(), text.size());
}

// The built-in topics, and a namespace for each of three gates.
inline TopicRules Rules() {
  TopicRules rules;
  Require(rules.AddNamespace("room", {Gate::kPublic, true, true}).ok() &&
              rules.AddNamespace("doc", {Gate::kResource, true, true}).ok() &&
              rules.AddNamespace("own", {Gate::kIdentity, true, false}).ok(),
          "the namespaces are good");
  return rules;
}

}  // namespace belfry::fuzz
