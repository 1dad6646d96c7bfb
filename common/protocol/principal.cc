#include "common/protocol/principal.h"

#include <fmt/format.h>
#include <algorithm>

#include "common/base/ids.h"

namespace belfry {

absl::Status SetTenants(v1::Principal& who, std::vector<std::string> tenants) {
  if (tenants.empty()) return absl::OkStatus();
  if (tenants.size() > kMaxTenants) {
    return absl::InvalidArgumentError(fmt::format("may have {} tenants at most", kMaxTenants));
  }
  if (!std::ranges::all_of(tenants, IsTenantId)) {
    return absl::InvalidArgumentError(fmt::format("each tenant must be {}", kTenantIdRule));
  }
  std::ranges::transform(tenants, tenants.begin(), CanonicalId);
  std::ranges::sort(tenants);
  who.mutable_details()->mutable_tenants()->Assign(tenants.begin(),
                                                   std::unique(tenants.begin(), tenants.end()));
  return absl::OkStatus();
}

bool HasTenant(const v1::Principal& who, std::string_view tenant) {
  const auto& tenants = who.details().tenants();
  return std::binary_search(tenants.begin(), tenants.end(), CanonicalId(tenant));
}

bool DropTenant(v1::Principal& who, const std::string& tenant) {
  if (!HasTenant(who, tenant)) return false;
  auto& tenants = *who.mutable_details()->mutable_tenants();
  tenants.erase(std::lower_bound(tenants.cbegin(), tenants.cend(), tenant));
  return true;
}

}  // namespace belfry
