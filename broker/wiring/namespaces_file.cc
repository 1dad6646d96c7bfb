#include "broker/wiring/namespaces_file.h"

#include <fmt/format.h>
#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include "common/base/json.h"
#include "common/runtime/json_file.h"

namespace belfry {
namespace {

using NamedGate = std::pair<std::string_view, Gate>;

constexpr auto kGates = std::to_array<NamedGate>({
    {"resource", Gate::kResource},
    {"tenant", Gate::kTenant},
    {"identity", Gate::kIdentity},
    {"admin", Gate::kAdmin},
    {"signed_in", Gate::kSignedIn},
    {"public", Gate::kPublic},
});

Gate ReadGate(const JsonFile::Value& value) {
  const std::string name = value.present() ? value.Text() : "";
  const auto* named = std::ranges::find(kGates, name, &NamedGate::first);
  if (named != kGates.end()) return named->second;
  value.Reject(fmt::format("{}; the gates are {}",
                           value.present() ? "unknown gate " + Quoted(name) : "is required",
                           fmt::join(std::views::keys(kGates), ", ")));
  return Gate::kNobody;
}

}  // namespace

absl::StatusOr<TopicRules> WithNamespaces(TopicRules rules, std::string_view text) {
  JsonFile file(text);
  for (const JsonFile::Value& entry : file.root().Object({"namespaces"})["namespaces"].List()) {
    entry.Object({"name", "gate", "client_publish", "presence"});
    const std::string name = entry["name"].Text();
    const absl::Status added =
        rules.AddNamespace(name, {.gate = ReadGate(entry["gate"]),
                                  .client_publish = entry["client_publish"].Boolean(),
                                  .presence = entry["presence"].Boolean()});
    if (!added.ok()) entry["name"].Reject(Std(added.message()));
  }
  if (!file.status().ok()) return file.status();
  return rules;
}

}  // namespace belfry
