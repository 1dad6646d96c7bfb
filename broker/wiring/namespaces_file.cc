#include "broker/wiring/namespaces_file.h"

#include <fmt/format.h>
#include <simdjson.h>
#include <algorithm>
#include <array>
#include <utility>

#include "common/base/invalid_field.h"
#include "common/base/json.h"

namespace belfry {
namespace {

namespace dom = simdjson::dom;

using NamedGate = std::pair<std::string_view, Gate>;

constexpr auto kGates = std::to_array<NamedGate>({
    {"resource", Gate::kResource},
    {"identity", Gate::kIdentity},
    {"admin", Gate::kAdmin},
    {"signed_in", Gate::kSignedIn},
    {"public", Gate::kPublic},
});

// Checks that `value` is an object with no key outside `known`, and none twice.
absl::Status CheckKeys(dom::element value, const std::string& path,
                       std::initializer_list<std::string_view> known) {
  dom::object object;
  if (value.get(object) != simdjson::SUCCESS) return InvalidField(path, "must be an object");
  StringSet seen;
  for (const auto [key, ignored] : object) {
    if (std::ranges::find(known, key) == known.end()) {
      return InvalidField(path, fmt::format("unknown key {}; the keys are {}", Quoted(key),
                                            fmt::join(known, ", ")));
    }
    if (!seen.emplace(key).second) return InvalidField(path, Quoted(key) + " is given twice");
  }
  return absl::OkStatus();
}

absl::Status Add(dom::element entry, const std::string& path, TopicRules& rules) {
  if (auto status = CheckKeys(entry, path, {"name", "gate", "client_publish", "presence"});
      !status.ok()) {
    return status;
  }
  std::string_view name;
  if (entry["name"].get(name) != simdjson::SUCCESS) {
    return InvalidField(path + ".name", "is required, and must be a string");
  }
  std::string_view gate;
  const bool has_gate = entry["gate"].get(gate) == simdjson::SUCCESS;
  const auto* named = std::ranges::find(kGates, gate, &NamedGate::first);
  if (named == kGates.end()) {
    return InvalidField(path + ".gate",
                        fmt::format("{}; use resource, identity, admin, signed_in or public",
                                    has_gate ? "unknown gate " + Quoted(gate) : "is required"));
  }
  Namespace space{.gate = named->second};
  for (const auto& [key, flag] : {std::pair{"client_publish", &space.client_publish},
                                  std::pair{"presence", &space.presence}}) {
    if (entry[key].get(*flag) == simdjson::INCORRECT_TYPE) {
      return InvalidField(path + "." + key, "must be true or false, without quotes");
    }
  }
  const absl::Status status = rules.AddNamespace(name, space);
  return status.ok() ? status : InvalidField(path + ".name", status);
}

}  // namespace

absl::StatusOr<TopicRules> WithNamespaces(TopicRules rules, std::string_view text) {
  // This says where a syntax error is. simdjson does not, but it keeps repeated keys.
  if (absl::Status status = CheckJson(text); !status.ok()) return status;
  dom::parser parser;
  dom::element root;
  if (const auto error = parser.parse(text.data(), text.size()).get(root)) {
    return absl::InvalidArgumentError(simdjson::error_message(error));
  }
  if (auto status = CheckKeys(root, "the top level", {"namespaces"}); !status.ok()) return status;
  dom::array entries;
  if (root["namespaces"].get(entries) != simdjson::SUCCESS) {
    return InvalidField("namespaces", "is required, and must be a list");
  }
  size_t index = 0;
  for (const dom::element entry : entries) {
    if (auto status = Add(entry, fmt::format("namespaces[{}]", index++), rules); !status.ok()) {
      return status;
    }
  }
  return rules;
}

}  // namespace belfry
