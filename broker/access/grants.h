#pragma once

#include <optional>
#include <string>

#include "absl/time/time.h"
#include "broker/access/fact.h"
#include "broker/db/transaction.h"

namespace belfry {

// Changes to the stored resources, grants and groups. Each may be made twice, and returns the fact
// to announce once it has committed. Names must be canonical, and an empty one stands for none.

// How many resources a chain of parents may have, and how many groups a chain of groups. A check's
// time and a permit's memory grow with it. Longer chains that are stored already go on working.
inline constexpr int kMaxDepth = 100;

struct Resource {
  std::string resource;
  std::string parent;
  std::string owner;
  std::string name;
  std::string path;
  std::string navigate_folder_id;
};

struct Grant {
  std::string resource;
  std::string subject;
  std::string role;
  bool can_write = false;
  std::string granter;
  std::optional<absl::Time> expires_at;
};

// What one of these functions has changed.
struct Edit {
  Fact fact;
  bool additive = false;  // It cannot have taken any access away.
};

struct Granted {
  Edit edit;
  Resource resource;    // As it was at that moment.
  bool is_new = false;  // The subject did not have this very grant already.
};

// These fail with NotFound if the parent or the resource is missing, and with FailedPrecondition if
// they would make a cycle, or a chain longer than kMaxDepth.
Edit PutResource(Transaction& tx, const Resource& resource);
Granted PutGrant(Transaction& tx, const Grant& grant);
Edit AddMember(Transaction& tx, const std::string& group, const std::string& member);

Edit DeleteResource(Transaction& tx, const std::string& resource);
Edit DeleteGrant(Transaction& tx, const std::string& resource, const std::string& subject);
Edit RemoveMember(Transaction& tx, const std::string& group, const std::string& member);
// Deletes every grant and membership of a user, and their name as owner and as granter.
Edit EraseAccess(Transaction& tx, const std::string& user);

}  // namespace belfry
