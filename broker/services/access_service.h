#pragma once

#include "absl/status/statusor.h"
#include "belfry/v1/access.pb.h"
#include "broker/access/access_changes.h"
#include "broker/access/permits.h"
#include "broker/access/removals.h"
#include "broker/inbox/pokes.h"
#include "broker/server/method_table.h"
#include "broker/sockets/disconnector.h"
#include "common/base/future.h"
#include "common/protocol/topic.h"

namespace belfry {

// Serves belfry.v1.Access. A call that changes something is answered once the change has committed
// and the subscriptions that it affects have been checked again.
class AccessService {
 public:
  struct Parts {
    const TopicRules& rules;
    Permits& permits;
    Removals& removals;
    Disconnector& disconnector;
    Pokes& pokes;
    AccessChanges* changes;  // Null without a database.
    bool remote_authorizer;  // An application's authorizer has replaced the built-in grants.
  };

  AccessService(MethodTable& table, const Parts& parts);

 private:
  using ChangeClass = AccessChanges::ChangeClass;
  using Changed = Future<absl::StatusOr<v1::AccessResponse>>;

  Changed PutResource(const v1::PutResourceRequest& request);
  Changed DeleteResource(const v1::DeleteResourceRequest& request);
  Changed Grant(const v1::GrantRequest& request);
  Changed Revoke(const v1::RevokeRequest& request);
  Changed AddMember(const v1::MembershipRequest& request);
  Changed RemoveMember(const v1::MembershipRequest& request);
  Changed RemoveFromTenant(const v1::RemoveFromTenantRequest& request);
  Changed Recheck(const v1::RecheckRequest& request);
  Future<absl::StatusOr<v1::CheckResponse>> Check(const v1::CheckRequest& request);

  // These run `work`, unless `checked`, the outcome of reading the request, is an error.
  Changed ChangeGrants(const absl::Status& checked, ChangeClass change_class,
                       const AccessChanges::Work& work);
  Changed Change(absl::Status checked, ChangeClass change_class, AccessChanges::Work work);

  Parts parts_;
};

}  // namespace belfry
