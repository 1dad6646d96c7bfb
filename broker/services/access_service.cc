#include "broker/services/access_service.h"

#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "broker/access/field_reader.h"
#include "broker/access/removal_kinds.h"
#include "broker/inbox/insert.h"
#include "broker/inbox/notification_draft.h"
#include "broker/services/no_database.h"

namespace belfry {
namespace {

// Small enough that a share_granted notification fits the default MAX_EVENT_BYTES.
constexpr size_t kMaxLabelBytes = 255;
constexpr size_t kMaxNameBytes = 1024;
constexpr size_t kMaxPathBytes = 8192;

std::string ReadGrantee(FieldReader& read, std::string_view text) {
  return read.Subject("subject", text, {kUserPrefix, kGroupPrefix, kTokenPrefix});
}

struct Membership {
  std::string group;
  std::string member;
};

Membership ReadMembership(FieldReader& read, const v1::MembershipRequest& request) {
  return {read.Group("group", request.group()),
          read.Subject("member", request.member(), {kUserPrefix, kGroupPrefix})};
}

}  // namespace

AccessService::AccessService(MethodTable& table, const Parts& parts) : parts_(parts) {
  const auto add = [&]<typename Request, typename Response>(
                       const std::string& name, const CallPolicy& policy,
                       Future<absl::StatusOr<Response>> (AccessService::*method)(const Request&)) {
    table.AddAsync<Request, Response>("belfry.v1.Access." + name, policy,
                                      std::bind_front(method, this));
  };
  const CallPolicy changes_access(Right::kAccess, CallPolicy::kAudited);
  add("PutResource", changes_access, &AccessService::PutResource);
  add("DeleteResource", changes_access, &AccessService::DeleteResource);
  add("Grant", changes_access, &AccessService::Grant);
  add("Revoke", changes_access, &AccessService::Revoke);
  add("AddMember", changes_access, &AccessService::AddMember);
  add("RemoveMember", changes_access, &AccessService::RemoveMember);
  add("RemoveFromTenant", changes_access, &AccessService::RemoveFromTenant);
  add("Recheck", changes_access, &AccessService::Recheck);
  add("Check", Right::kInspect, &AccessService::Check);
}

AccessService::Changed AccessService::PutResource(const v1::PutResourceRequest& request) {
  ResourceFieldReader read(parts_.rules);
  const Resource resource{
      .resource = read.StoredResource("resource", request.resource()),
      .parent = request.parent().empty() ? "" : read.StoredResource("parent", request.parent()),
      .owner = read.OptionalUser("owner", request.owner()),
      .name = read.Text("name", request.name(), kMaxNameBytes),
      .path = read.Text("path", request.path(), kMaxPathBytes),
      .navigate_folder_id = CanonicalId(
          read.Text("navigate_folder_id", request.navigate_folder_id(), kMaxLabelBytes)),
  };
  return ChangeGrants(read.status(), ChangeClass::kQuick,
                      [resource](Transaction& tx) { return belfry::PutResource(tx, resource); });
}

AccessService::Changed AccessService::DeleteResource(const v1::DeleteResourceRequest& request) {
  ResourceFieldReader read(parts_.rules);
  const std::string resource = read.StoredResource("resource", request.resource());
  return ChangeGrants(read.status(), ChangeClass::kUnbounded,
                      [resource](Transaction& tx) { return belfry::DeleteResource(tx, resource); });
}

AccessService::Changed AccessService::Grant(const v1::GrantRequest& request) {
  ResourceFieldReader read(parts_.rules);
  belfry::Grant grant{
      .resource = read.StoredResource("resource", request.resource()),
      .subject = ReadGrantee(read, request.subject()),
      .role = read.Text("role", request.role(), kMaxLabelBytes),
      .can_write = request.can_write(),
      .granter = read.OptionalUser("granter", request.granter()),
  };
  if (request.has_expires_at()) grant.expires_at = read.Moment("expires_at", request.expires_at());
  const auto work = [this, grant, silent = request.silent()](Transaction& tx) {
    const Granted granted = PutGrant(tx, grant);
    const std::optional<NotificationDraft> draft =
        NotificationDraft::ForGrant(grant, granted, Now::Read().wall);
    if (draft && !silent) {
      parts_.pokes.Received(tx, InsertNotifications(tx, {&*draft, 1}).recipients);
    }
    return granted.edit;
  };
  const bool notifies_group = !request.silent() && grant.subject.starts_with(kGroupPrefix);
  return ChangeGrants(read.status(), notifies_group ? ChangeClass::kSlow : ChangeClass::kQuick,
                      work);
}

AccessService::Changed AccessService::Revoke(const v1::RevokeRequest& request) {
  ResourceFieldReader read(parts_.rules);
  const std::string resource = read.StoredResource("resource", request.resource());
  const std::string subject = ReadGrantee(read, request.subject());
  return ChangeGrants(read.status(), ChangeClass::kUrgent, [resource, subject](Transaction& tx) {
    return DeleteGrant(tx, resource, subject);
  });
}

// Groups also serve notifications, so they work with an application's own authorizer too.
AccessService::Changed AccessService::AddMember(const v1::MembershipRequest& request) {
  FieldReader read;
  const Membership membership = ReadMembership(read, request);
  return Change(read.status(), ChangeClass::kQuick, [membership](Transaction& tx) {
    return belfry::AddMember(tx, membership.group, membership.member);
  });
}

AccessService::Changed AccessService::RemoveMember(const v1::MembershipRequest& request) {
  FieldReader read;
  const Membership membership = ReadMembership(read, request);
  return Change(read.status(), ChangeClass::kUrgent, [membership](Transaction& tx) {
    return belfry::RemoveMember(tx, membership.group, membership.member);
  });
}

AccessService::Changed AccessService::RemoveFromTenant(const v1::RemoveFromTenantRequest& request) {
  FieldReader read;
  const std::string user = read.User("user", request.user());
  const std::string tenant = read.Tenant("tenant", request.tenant());
  if (!read.status().ok()) co_return read.status();
  const auto removed = co_await parts_.disconnector.CutOffTenant(user, tenant);
  if (!removed.ok()) co_return removed.status();
  co_return v1::AccessResponse();
}

AccessService::Changed AccessService::Recheck(const v1::RecheckRequest& request) {
  ResourceFieldReader read(parts_.rules);
  const std::string user = read.OptionalUser("user", request.user());
  const std::string resource = read.OptionalResource("resource", request.resource());
  if (!read.status().ok()) co_return read.status();
  const std::vector removals{ChangeRemoval(Fact::Scope(user, resource).Gone())};
  const absl::Status enforced = co_await parts_.removals.Enforce(removals);
  if (!enforced.ok()) co_return enforced;
  co_return v1::AccessResponse();
}

Future<absl::StatusOr<v1::CheckResponse>> AccessService::Check(const v1::CheckRequest& request) {
  ResourceFieldReader read(parts_.rules);
  const std::string user = read.User("user", request.user());
  const std::string resource = read.Resource("resource", request.resource());
  if (!read.status().ok()) co_return read.status();
  Permits::Handle handle = parts_.permits.For(user, resource);
  auto answered = Future<absl::Status>::FromCallback(&Permits::Ask, parts_.permits, handle,
                                                     Permit::Need::kFresh);
  // The permit owns this coroutine while it waits, and Permits keeps the permit alive until it has
  // been answered. Holding it here as well would make a cycle.
  const Permit& permit = *std::exchange(handle, nullptr);
  const absl::Status status = co_await std::move(answered);
  if (!status.ok()) co_return status;
  v1::CheckResponse response;
  response.set_read(permit.read());
  response.set_write(permit.write());
  co_return response;
}

AccessService::Changed AccessService::ChangeGrants(const absl::Status& checked,
                                                   ChangeClass change_class,
                                                   const AccessChanges::Work& work) {
  if (!parts_.remote_authorizer) return Change(checked, change_class, work);
  return Changed::Ready(absl::FailedPreconditionError(
      "AUTHORIZER_URL replaces the built-in resources and grants; call Recheck after a change"));
}

AccessService::Changed AccessService::Change(absl::Status checked, ChangeClass change_class,
                                             AccessChanges::Work work) {
  if (parts_.changes == nullptr) co_return NoDatabase();
  if (!checked.ok()) co_return checked;
  const absl::Status status =
      co_await parts_.changes->CommitAndEnforce(change_class, std::move(work));
  if (!status.ok()) co_return status;
  co_return v1::AccessResponse();
}

}  // namespace belfry
