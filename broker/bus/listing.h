#pragma once

#include "absl/status/statusor.h"
#include "belfry/v1/bus.pb.h"
#include "broker/bus/registry.h"
#include "common/topic.h"

// Pages of the registry. A page costs its own size, and its token is the last key on it, so an
// entry that is there throughout is listed exactly once however the rest changes.

namespace belfry {

inline constexpr uint32_t kMaxPageSize = 1000;

absl::StatusOr<v1::MembersResponse> ListMembers(const Registry& registry, const Topic& topic,
                                                uint32_t page_size, std::string_view page_token);
v1::ListTopicsResponse ListTopics(const Registry& registry, const v1::ListTopicsRequest& request);
absl::StatusOr<v1::ListConnectionsResponse> ListConnections(
    const Registry& registry, const v1::ListConnectionsRequest& request);

}  // namespace belfry
