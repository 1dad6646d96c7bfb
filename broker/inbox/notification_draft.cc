#include "broker/inbox/notification_draft.h"

#include <fmt/format.h>
#include <utility>

#include "belfry/v1/notifications.pb.h"
#include "broker/access/field_reader.h"
#include "broker/publish/body.h"
#include "common/rpc/message_json.h"

namespace belfry {
namespace {

constexpr size_t kMaxKeyBytes = 255;

absl::StatusOr<std::string> Payload(const v1::NotifyRequest& request, size_t limit,
                                    std::string& kind) {
  switch (request.body_case()) {
    case v1::NotifyRequest::kJson:
      if (absl::Status status = CheckJsonBody("json", request.json(), limit); !status.ok()) {
        return status;
      }
      return request.json();
    case v1::NotifyRequest::kData:
      return MessageBody("data", request.data(), limit);
    case v1::NotifyRequest::kKnown:
      return KnownBody(request.known(), limit, "kind", kind);
    case v1::NotifyRequest::BODY_NOT_SET:
      break;
  }
  return "{}";
}

// One such row would make any query that reads payloads as JSON fail for the whole table.
bool HasNul(std::string_view json) {
  for (size_t at = 0; (at = json.find('\\', at)) != std::string_view::npos; at += 2) {
    if (json.substr(at + 1).starts_with("u0000")) return true;
  }
  return false;
}

}  // namespace

absl::StatusOr<NotificationDraft> NotificationDraft::From(const v1::NotifyRequest& request,
                                                          const PublicationRules& rules) {
  FieldReader read;
  NotificationDraft draft{
      .exclude_user = read.OptionalUser("exclude_user", request.exclude_user()),
      .kind = read.Text("kind", request.kind(), PublicationRules::kMaxNameBytes),
      .idempotency_key = read.Text("idempotency_key", request.idempotency_key(), kMaxKeyBytes),
  };
  if (request.users().empty() && request.groups().empty()) {
    read.Reject("users", "name at least one user or group");
  }
  for (int i = 0; i < request.users_size() && read.status().ok(); ++i) {
    draft.users.push_back(read.User(fmt::format("users[{}]", i), request.users(i)));
  }
  for (int i = 0; i < request.groups_size() && read.status().ok(); ++i) {
    draft.groups.push_back(read.Group(fmt::format("groups[{}]", i), request.groups(i)));
  }
  absl::StatusOr<std::string> payload = Payload(request, rules.max_event_bytes, draft.kind);
  if (!payload.ok()) return payload.status();
  if (HasNul(*payload)) {
    read.Reject(v1::NotifyRequest::descriptor()->FindFieldByNumber(request.body_case())->name(),
                "has the character \\u0000 (NUL), which PostgreSQL cannot store as JSON");
  }
  if (draft.kind.empty()) {
    read.Reject("kind", fmt::format("must have 1 to {} bytes", PublicationRules::kMaxNameBytes));
  }
  if (!read.status().ok()) return read.status();
  draft.payload = *std::move(payload);
  return draft;
}

std::optional<NotificationDraft> NotificationDraft::ForGrant(const Grant& grant,
                                                             const Granted& granted,
                                                             absl::Time now) {
  if (!granted.is_new || grant.subject.starts_with(kTokenPrefix) ||
      grant.expires_at.value_or(absl::InfiniteFuture()) <= now) {
    return std::nullopt;
  }
  const auto& [resource, parent, owner, name, path, navigate_folder_id] = granted.resource;
  const std::string type = resource.substr(0, resource.find(':'));
  v1::ShareGranted share;
  share.set_resource_type(type == "addressbook" ? "address_book" : type);
  share.set_resource_id(resource.substr(type.size() + 1));
  share.set_role(grant.role);
  if (!grant.granter.empty()) share.set_granter_id(grant.granter);
  if (!name.empty()) share.set_resource_name(name);
  if (!path.empty()) share.set_resource_path(path);
  if (!navigate_folder_id.empty()) share.set_navigate_folder_id(navigate_folder_id);
  if (grant.expires_at) *share.mutable_expires_at() = ToTimestamp(*grant.expires_at);

  NotificationDraft draft{.exclude_user = grant.granter,
                          .kind = "share_granted",
                          .payload = *ToJson(share, Unset::kNull)};
  if (grant.subject.starts_with(kGroupPrefix)) {
    draft.groups.push_back(grant.subject);
  } else {
    draft.users.push_back(grant.subject.substr(kUserPrefix.size()));
  }
  return draft;
}

}  // namespace belfry
