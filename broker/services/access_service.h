#pragma once

#include "belfry/v1/access.pb.h"
#include "broker/access/grants.h"
#include "broker/server/method_table.h"
#include "broker/wiring/bus.h"
#include "broker/wiring/database_features.h"

namespace belfry {

// Serves belfry.v1.Access. A call that changes something is answered once the change has committed
// and the subscriptions that it affects have been checked again.
class AccessService {
 public:
  // `storage` may be null. With `own_authorizer`, an application has replaced the built-in grants.
  AccessService(Api& api, const Keyring& keys, Bus& bus, Storage* storage, bool own_authorizer);

 private:
  // How long a change may take. None queues behind a slower one, the last two aside.
  enum class Pace : uint8_t { kRemoval, kQuick, kNotifying, kUnbounded };

  template <typename Request>
  using Change = Unary<Request, v1::AccessResponse>;

  void PutResource(const Change<v1::PutResourceRequest>& call);
  void DeleteResource(const Change<v1::DeleteResourceRequest>& call);
  void Grant(const Change<v1::GrantRequest>& call);
  void Revoke(const Change<v1::RevokeRequest>& call);
  void ChangeMember(Edit (*change)(Transaction&, const std::string&, const std::string&), Pace pace,
                    const Change<v1::MembershipRequest>& call);
  void Check(const Unary<v1::CheckRequest, v1::CheckResponse>& call);
  void Recheck(const Change<v1::RecheckRequest>& call);

  // Runs `work`, which returns what to announce, unless `checked` is an error.
  template <typename Request>
  void Commit(const Change<Request>& call, const absl::Status& checked,
              std::function<Edit(Transaction&)> work, Pace pace = Pace::kQuick);

  Bus& bus_;
  Storage* storage_;
  absl::Status grants_usable_;
};

}  // namespace belfry
