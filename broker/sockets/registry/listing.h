#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "belfry/v1/bus.pb.h"
#include "broker/sockets/registry/registry.h"
#include "common/base/ids.h"
#include "common/protocol/topic.h"
#include "common/protocol/topic_scope.h"

namespace belfry {

// Lists the registry in pages. A page costs only its own size. Its token is the last key on it, so
// an entry that exists throughout is listed exactly once, however the rest changes.

inline constexpr uint32_t kMaxPageSize = 1000;

v1::Member MemberOf(ConnectionId id, const std::string& user);

absl::StatusOr<v1::MembersResponse> ListMembers(const Registry& registry, const Topic& topic,
                                                uint32_t page_size, std::string_view page_token);
// These two list only the topics in `scope`, and the sockets that hold one. Finding such sockets
// takes a look at those between them.
v1::ListTopicsResponse ListTopics(const Registry& registry, const v1::ListTopicsRequest& request,
                                  const TopicScope& scope);
absl::StatusOr<v1::ListConnectionsResponse> ListConnections(
    const Registry& registry, const v1::ListConnectionsRequest& request, const TopicScope& scope);

// These merge `other`, another broker's page for the same request, into `page`.
void MergePages(v1::MembersResponse& page, v1::MembersResponse& other, uint32_t page_size);
void MergePages(v1::ListTopicsResponse& page, v1::ListTopicsResponse& other, uint32_t page_size);
void MergePages(v1::ListConnectionsResponse& page, v1::ListConnectionsResponse& other,
                uint32_t page_size);

}  // namespace belfry
