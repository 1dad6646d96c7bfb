#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "belfry/v1/inbox.pb.h"
#include "broker/access/grants.h"
#include "broker/publish/publication_rules.h"

namespace belfry {

// A notification that has passed its checks, for any number of recipients, and has not been stored.
struct NotificationDraft {
  // A failure is an InvalidArgument that names the field.
  static absl::StatusOr<NotificationDraft> From(const v1::NotifyRequest& request,
                                                const PublicationRules& rules);

  // The share_granted draft for a grant. There is none if the grant is a token's, is a repeat, or
  // has expired already.
  static std::optional<NotificationDraft> ForGrant(const Grant& grant, const Granted& granted,
                                                   absl::Time now);

  std::vector<std::string> users;
  std::vector<std::string> groups;  // As subjects.
  std::string exclude_user;
  std::string kind;
  std::string payload;
  std::string idempotency_key;
};

}  // namespace belfry
