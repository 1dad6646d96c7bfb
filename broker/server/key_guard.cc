#include "broker/server/key_guard.h"

#include <fmt/format.h>
#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/escaping.h"
#include "common/base/digest.h"
#include "common/base/json.h"

namespace belfry {
namespace {

namespace pb = google::protobuf;

constexpr auto kTopicFields =
    std::to_array<std::string_view>({"topic", "topics", "resource", "parent"});
// The fields of a request that say whose access a call changes, and to what.
constexpr auto kAuditedFields = std::to_array<std::string_view>(
    {"user", "session", "tenant", "tenants", "admin", "guest", "connection", "topic", "resource",
     "parent", "owner", "subject", "can_write", "group", "member"});

// A request that is refused may hold megabytes in any field.
std::string_view Bounded(std::string_view text) {
  return text.size() <= 1024 ? text : "(too long)";
}

// Adds to a list that is separated by spaces. There is room for the most tenants of a ticket.
void AddToList(std::string& list, std::string_view item) {
  constexpr std::string_view kMore = " (and more)";
  if (list.size() < size_t{256} << 10) {
    list.append(list.empty() ? "" : " ").append(Bounded(item));
  } else if (!list.ends_with(kMore)) {
    list += kMore;
  }
}

// Calls `visit` with the name and the text of each value that `request` has in one of `fields`.
void ForEachValue(const pb::Message& request, std::span<const std::string_view> fields,
                  const auto& visit) {
  const pb::Reflection& reflection = *request.GetReflection();
  std::vector<const pb::FieldDescriptor*> set;
  reflection.ListFields(request, &set);
  for (const pb::FieldDescriptor* field : set) {
    const auto name = std::ranges::find(fields, field->name());
    if (name == fields.end()) continue;
    if (field->type() == pb::FieldDescriptor::TYPE_BOOL) {
      visit(*name, "true");
    } else if (!field->is_repeated()) {
      visit(*name, reflection.GetString(request, field));
    } else {
      for (int i = 0; i < reflection.FieldSize(request, field); ++i) {
        visit(*name, reflection.GetRepeatedString(request, field, i));
      }
    }
  }
}

bool HasRight(const CallPolicy& policy, const ApiKey& key) {
  return key.Has(policy.right) || (policy.Has(CallPolicy::kPublishes) && key.Has(Right::kAccess));
}

Counter& RefusalCounter(Metrics& metrics, const std::string& reason) {
  return metrics.AddCounter("belfry_broker_key_refusals_total",
                            "Calls and publications that were refused for their key.",
                            {{"reason", reason}});
}

}  // namespace

KeyGuard::KeyGuard(const Keyring& backend_keys, const Keyring& gateway_keys, Metrics& metrics)
    : backend_keys_(backend_keys),
      gateway_keys_(gateway_keys),
      unknown_count_(RefusalCounter(metrics, "unknown_key")),
      denied_count_(RefusalCounter(metrics, "permission_denied")) {}

// The key, and its rights.

Keyring::Found KeyGuard::FindKey(const CallPolicy& policy, std::string_view authorization) const {
  const bool gateway = policy.callers == CallPolicy::Callers::kGateways;
  return (gateway ? gateway_keys_ : backend_keys_).FindBearer(authorization);
}

absl::StatusOr<CallAuth> KeyGuard::Admit(const CallPolicy& policy, std::string_view authorization) {
  if (policy.callers == CallPolicy::Callers::kAnybody) return CallAuth{&policy};
  Keyring::Found key = FindKey(policy, authorization);
  if (!key.ok()) return RefuseKey(policy, /*name=*/{}, key.status());
  if (policy.callers == CallPolicy::Callers::kGateways) return CallAuth{&policy};
  CallAuth auth{&policy, *std::move(key)};
  if (!HasRight(policy, *auth.key)) return RefuseRight(auth, policy.right);
  return auth;
}

bool KeyGuard::WouldAdmit(const CallPolicy& policy, std::string_view authorization) const {
  if (policy.callers == CallPolicy::Callers::kAnybody) return true;
  const Keyring::Found key = FindKey(policy, authorization);
  return key.ok() && HasRight(policy, **key);
}

absl::Status KeyGuard::Readmit(CallAuth& auth) {
  if (!auth.key) return absl::OkStatus();
  Keyring::Found key = backend_keys_.FindDigest(auth.key->digest);
  if (!key.ok()) return RefuseKey(*auth.policy, auth.key->name, key.status());
  auth.key = *std::move(key);
  if (!HasRight(*auth.policy, *auth.key)) return RefuseRight(auth, auth.policy->right);
  return auth.request ? CheckRequest(auth, auth.request.get()) : absl::OkStatus();
}

// Its topics.

absl::Status KeyGuard::CheckRequest(const CallAuth& auth, const pb::Message* request) {
  if (!auth.key || !auth.key->topics.limited()) return absl::OkStatus();
  absl::Status status;
  bool bound =
      auth.policy->Has(CallPolicy::kNeedsNoTopic) || auth.policy->Has(CallPolicy::kPublishes);
  if (request != nullptr) {
    ForEachValue(*request, kTopicFields, [&](std::string_view field, const std::string& topic) {
      bound = true;
      if (status.ok()) status = CheckTopic(auth, field, CanonicalTopic(topic));
    });
  }
  if (bound) return status;
  return Refuse(auth, "beyond_topics", {},
                fmt::format("authorization: the key {} is limited to some topics, and this call "
                            "reaches beyond them",
                            Quoted(auth.key->name)));
}

absl::Status KeyGuard::CheckPublication(const CallAuth& auth, std::span<const Topic> topics,
                                        const v1::Removal* removal) {
  for (const Topic& topic : topics) {
    const Right needed = topic.kind == TopicKind::kAuthz ? Right::kAccess : Right::kPublish;
    if (!auth.key->Has(needed)) return RefuseRight(auth, needed, topic.name);
    if (absl::Status status = CheckTopic(auth, "topics", topic.name); !status.ok()) return status;
  }
  if (removal == nullptr) return absl::OkStatus();
  const v1::Removal::Evicted& evicted = removal->evicted();
  for (const std::string& topic : evicted.topics()) {
    if (absl::Status status = CheckTopic(auth, "authz_changed", topic); !status.ok()) return status;
  }
  std::string users;
  std::string names;
  for (const std::string& user : evicted.users()) AddToList(users, user);
  for (const std::string& topic : evicted.topics()) AddToList(names, topic);
  calls_.WriteFields({{"key", auth.key->name},
                      {"method", auth.policy->method},
                      {"event", "authz_changed"},
                      {"user", users},
                      {"topics", names}});
  return absl::OkStatus();
}

absl::Status KeyGuard::CheckTopic(const CallAuth& auth, std::string_view field,
                                  std::string_view topic) {
  if (auth.key->topics.Covers(topic)) return absl::OkStatus();
  return Refuse(auth, "beyond_topics", topic,
                fmt::format("{}: {} is not among the topics of the key {}", field,
                            Quoted(Bounded(topic)), Quoted(auth.key->name)));
}

// The audit log.

absl::Status KeyGuard::RefuseKey(const CallPolicy& policy, std::string_view name,
                                 const absl::Status& why) {
  unknown_count_.Increment();
  unknown_.WriteFields({{"key", name},
                        {"method", policy.method},
                        {"reason", name.empty() ? "unknown_key" : "key_removed"}});
  return why;
}

absl::Status KeyGuard::RefuseRight(const CallAuth& auth, Right right, std::string_view topic) {
  return Refuse(auth, fmt::format("needs_{}", NameOf(right)), topic,
                fmt::format(R"(authorization: the key {} needs "{}" in its allow list)",
                            Quoted(auth.key->name), NameOf(right)));
}

absl::Status KeyGuard::Refuse(const CallAuth& auth, std::string_view reason, std::string_view topic,
                              std::string_view message) {
  denied_count_.Increment();
  denied_.WriteFields({{"key", auth.key->name},
                       {"method", auth.policy->method},
                       {"topic", Bounded(topic)},
                       {"reason", reason}});
  return absl::PermissionDeniedError(Absl(message));
}

void KeyGuard::RecordCall(const CallAuth& auth, const pb::Message& request,
                          const absl::Status& outcome) {
  std::vector<std::pair<std::string_view, std::string>> values;
  ForEachValue(request, kAuditedFields, [&](std::string_view field, const std::string& text) {
    if (field == "session") {
      // An application may use its cookie's value as the id.
      values.emplace_back("session_sha256", absl::BytesToHexString(Sha256(text).substr(0, 8)));
    } else {
      if (values.empty() || values.back().first != field) values.emplace_back(field, "");
      AddToList(values.back().second, text);
    }
  });
  const std::string code = absl::StatusCodeToString(outcome.code());
  std::vector<LogField> fields{{"key", auth.key->name}, {"method", auth.policy->method}};
  for (const auto& [field, text] : values) fields.emplace_back(field, text);
  fields.emplace_back("outcome", code);
  calls_.WriteFields(std::move(fields));
}

}  // namespace belfry
