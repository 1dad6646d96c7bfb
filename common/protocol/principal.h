#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "belfry/v1/link.pb.h"
#include "common/base/json.h"

namespace belfry {

// In one token or ticket.
inline constexpr size_t kMaxTenants = 1000;

inline bool IsGuest(const v1::Principal& who) { return who.user().empty(); }

// Returns the user's id as a JSON value, which is null for a guest.
inline std::string UserJson(const v1::Principal& who) {
  return IsGuest(who) ? "null" : Quoted(who.user());
}

// Gives `who` these tenants, which may have repeats and be in any order. Fails with InvalidArgument
// if one is no tenant's id, or there are too many. The message quotes none of them.
absl::Status SetTenants(v1::Principal& who, std::vector<std::string> tenants);

// A UUID may be in either letter case.
bool HasTenant(const v1::Principal& who, std::string_view tenant);

// `tenant` must be canonical. Returns false if `who` does not have it.
bool DropTenant(v1::Principal& who, const std::string& tenant);

}  // namespace belfry
