#include "broker/wiring/namespaces_file.h"

#include <fmt/format.h>
#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include "broker/publish/publication_rules.h"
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

std::set<std::string, std::less<>> ReadEventNames(const JsonFile::Value& list, bool clients_only) {
  std::set<std::string, std::less<>> names;
  for (const JsonFile::Value& item : list.List()) {
    std::string name = item.Text();
    if (name.empty() || name.size() > PublicationRules::kMaxNameBytes) {
      item.Reject(fmt::format("must have 1 to {} bytes", PublicationRules::kMaxNameBytes));
    } else if (clients_only && !name.starts_with(PublicationRules::kClientPrefix)) {
      item.Reject(fmt::format("must start with {}", PublicationRules::kClientPrefix));
    }
    names.insert(std::move(name));
  }
  return names;
}

std::shared_ptr<const EventLists> ReadEventLists(const JsonFile::Value& entry) {
  const JsonFile::Value client = entry["client_events"];
  const JsonFile::Value transient = entry["transient_events"];
  if (!client.present() && !transient.present()) return nullptr;
  auto lists = std::make_shared<EventLists>();
  lists->limits_clients = client.present();
  if (client.present()) lists->client = ReadEventNames(client, /*clients_only=*/true);
  if (transient.present()) lists->transient = ReadEventNames(transient, /*clients_only=*/false);
  return lists;
}

Namespace ReadNamespace(const JsonFile::Value& entry, Facilities has) {
  Namespace space{.gate = ReadGate(entry["gate"]),
                  .client_publish = entry["client_publish"].Boolean(),
                  .presence = entry["presence"].Boolean(),
                  .moderate = entry["moderate"].Boolean(),
                  .events = ReadEventLists(entry)};
  if (space.moderate && !has.moderator) entry["moderate"].Reject("needs BELFRY_MODERATOR_URL");
  return space;
}

}  // namespace

absl::StatusOr<TopicRules> WithNamespaces(TopicRules rules, std::string_view text, Facilities has) {
  JsonFile file(text);
  for (const JsonFile::Value& entry : file.root().Object({"namespaces"})["namespaces"].List()) {
    entry.Object({"name", "gate", "client_publish", "presence", "client_events", "transient_events",
                  "moderate"});
    const std::string name = entry["name"].Text();
    const absl::Status added = rules.AddNamespace(name, ReadNamespace(entry, has));
    if (!added.ok()) entry["name"].Reject(Std(added.message()));
  }
  if (!file.status().ok()) return file.status();
  return rules;
}

}  // namespace belfry
