#include "broker/services/access_service.h"

#include "broker/access/field_reader.h"
#include "broker/access/grants.h"
#include "broker/access/removals.h"
#include "broker/inbox/store.h"

namespace belfry {
namespace {

// Small enough that a share_granted notification fits the default MAX_EVENT_BYTES.
constexpr size_t kMaxLabelBytes = 255;
constexpr size_t kMaxNameBytes = 1024;
constexpr size_t kMaxPathBytes = 8192;

std::string ReadGrantee(FieldReader& read, std::string_view text) {
  return read.Subject("subject", text, {kUserPrefix, kGroupPrefix, kTokenPrefix});
}

template <typename Call>
Replicator::Done AnswerTo(const Call& call) {
  return [call](const absl::Status& status) {
    status.ok() ? call.Answer(v1::AccessResponse()) : call.Answer(status);
  };
}

}  // namespace

AccessService::AccessService(Api& api, const Keyring& keys, Bus& bus, Storage* storage,
                             bool own_authorizer)
    : bus_(bus), storage_(storage) {
  if (own_authorizer) {
    grants_usable_ = absl::FailedPreconditionError(
        "AUTHORIZER_URL replaces the built-in resources and grants; call Recheck after a change");
  }
  api.AddUnary("belfry.v1.Access.PutResource", &keys, this, &AccessService::PutResource);
  api.AddUnary("belfry.v1.Access.DeleteResource", &keys, this, &AccessService::DeleteResource);
  api.AddUnary("belfry.v1.Access.Grant", &keys, this, &AccessService::Grant);
  api.AddUnary("belfry.v1.Access.Revoke", &keys, this, &AccessService::Revoke);
  api.AddUnary("belfry.v1.Access.Check", &keys, this, &AccessService::Check);
  api.AddUnary("belfry.v1.Access.Recheck", &keys, this, &AccessService::Recheck);
  api.AddUnary<v1::MembershipRequest, v1::AccessResponse>(
      "belfry.v1.Access.AddMember", &keys,
      std::bind_front(&AccessService::ChangeMember, this, AddMember, Pace::kQuick));
  api.AddUnary<v1::MembershipRequest, v1::AccessResponse>(
      "belfry.v1.Access.RemoveMember", &keys,
      std::bind_front(&AccessService::ChangeMember, this, RemoveMember, Pace::kRemoval));
}

template <typename Request>
void AccessService::Commit(const Change<Request>& call, const absl::Status& checked,
                           std::function<Edit(Transaction&)> work, Pace pace) {
  // Groups also serve notifications, so they do not depend on the authorizer.
  if (!std::is_same_v<Request, v1::MembershipRequest> && !grants_usable_.ok()) {
    return call.Answer(grants_usable_);
  }
  if (storage_ == nullptr) return call.Answer(NoStorage());
  if (!checked.ok()) return call.Answer(checked);
  Database& database = pace == Pace::kRemoval ? storage_->removals
                       : pace == Pace::kQuick ? storage_->access
                                              : storage_->slow_access;
  database.Run(
      pace == Pace::kUnbounded ? TransactionKind::kLongWrite : TransactionKind::kWrite,
      [this, work = std::move(work)](Transaction& tx) {
        const Edit edit = work(tx);
        return std::pair(edit, storage_->Announce(tx, edit));
      },
      [this, call](const absl::StatusOr<std::pair<Edit, LogRange>>& committed) {
        if (!committed.ok()) return call.Answer(committed.status());
        const auto await_others = [&](const Replicator::Done& done) {
          committed->first.additive ? done(absl::OkStatus())
                                    : bus_.replicator.Await(committed->second, done);
        };
        RecheckEverywhere(bus_, {committed->first.fact}, await_others, AnswerTo(call));
      });
}

void AccessService::PutResource(const Change<v1::PutResourceRequest>& call) {
  const v1::PutResourceRequest& request = call.request();
  FieldReader read(bus_.rules.topics);
  const Resource resource{
      .resource = read.StoredResource("resource", request.resource()),
      .parent = request.parent().empty() ? "" : read.StoredResource("parent", request.parent()),
      .owner = read.OptionalUser("owner", request.owner()),
      .name = read.Text("name", request.name(), kMaxNameBytes),
      .path = read.Text("path", request.path(), kMaxPathBytes),
      .navigate_folder_id = CanonicalId(
          read.Text("navigate_folder_id", request.navigate_folder_id(), kMaxLabelBytes)),
  };
  Commit(call, read.status(),
         [resource](Transaction& tx) { return belfry::PutResource(tx, resource); });
}

void AccessService::DeleteResource(const Change<v1::DeleteResourceRequest>& call) {
  FieldReader read(bus_.rules.topics);
  const std::string resource = read.StoredResource("resource", call.request().resource());
  Commit(
      call, read.status(),
      [resource](Transaction& tx) { return belfry::DeleteResource(tx, resource); },
      Pace::kUnbounded);
}

void AccessService::Grant(const Change<v1::GrantRequest>& call) {
  const v1::GrantRequest& request = call.request();
  FieldReader read(bus_.rules.topics);
  belfry::Grant grant{
      .resource = read.StoredResource("resource", request.resource()),
      .subject = ReadGrantee(read, request.subject()),
      .role = read.Text("role", request.role(), kMaxLabelBytes),
      .can_write = request.can_write(),
      .granter = read.OptionalUser("granter", request.granter()),
  };
  if (request.has_expires_at()) grant.expires_at = read.Moment("expires_at", request.expires_at());
  const bool notifies_group = !request.silent() && grant.subject.starts_with(kGroupPrefix);
  const auto work = [this, grant, silent = request.silent()](Transaction& tx) {
    const Granted granted = PutGrant(tx, grant);
    const std::optional<Notice> notice = Notice::ForGrant(grant, granted, Now::Read().wall);
    if (notice && !silent) Store(tx, {&*notice, 1}, bus_);
    return granted.edit;
  };
  Commit(call, read.status(), work, notifies_group ? Pace::kNotifying : Pace::kQuick);
}

void AccessService::Revoke(const Change<v1::RevokeRequest>& call) {
  FieldReader read(bus_.rules.topics);
  const std::string resource = read.StoredResource("resource", call.request().resource());
  const std::string subject = ReadGrantee(read, call.request().subject());
  Commit(
      call, read.status(),
      [resource, subject](Transaction& tx) { return DeleteGrant(tx, resource, subject); },
      Pace::kRemoval);
}

void AccessService::ChangeMember(Edit (*change)(Transaction&, const std::string&,
                                                const std::string&),
                                 Pace pace, const Change<v1::MembershipRequest>& call) {
  FieldReader read(bus_.rules.topics);
  const std::string group = read.Group("group", call.request().group());
  const std::string member =
      read.Subject("member", call.request().member(), {kUserPrefix, kGroupPrefix});
  Commit(
      call, read.status(),
      [change, group, member](Transaction& tx) { return change(tx, group, member); }, pace);
}

void AccessService::Check(const Unary<v1::CheckRequest, v1::CheckResponse>& call) {
  FieldReader read(bus_.rules.topics);
  const std::string user = read.User("user", call.request().user());
  const std::string resource = read.Resource("resource", call.request().resource());
  if (!read.status().ok()) return call.Answer(read.status());
  const Permits::Handle permit = bus_.permits.For(user, resource);
  // Whoever calls a waiter holds its permit.
  bus_.permits.Ask(permit, Permit::Need::kFresh, [call, &held = *permit](const auto& status) {
    if (!status.ok()) return call.Answer(status);
    v1::CheckResponse response;
    response.set_read(held.read());
    response.set_write(held.write());
    call.Answer(response);
  });
}

void AccessService::Recheck(const Change<v1::RecheckRequest>& call) {
  FieldReader read(bus_.rules.topics);
  const std::string user = read.OptionalUser("user", call.request().user());
  const std::string resource = read.OptionalResource("resource", call.request().resource());
  if (!read.status().ok()) return call.Answer(read.status());
  AwaitRemovals(bus_, {RemovalOf(Fact::Scope(user, resource).Gone())}, AnswerTo(call));
}

}  // namespace belfry
