#include "broker/sockets/registry/listing.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>

#include "absl/container/btree_map.h"
#include "common/base/invalid_field.h"
#include "common/protocol/principal.h"

namespace belfry {
namespace {

namespace pb = google::protobuf;

uint32_t PageSize(uint32_t asked) {
  return asked == 0 ? kMaxPageSize : std::min(asked, kMaxPageSize);
}

// Calls `add` for each id on the page, which leaves out those that are not `listed`, and returns
// the next page's token.
absl::StatusOr<std::string> Page(const Registry::Ids& ids, uint32_t size, std::string_view token,
                                 auto listed, auto add) {
  const std::optional<ConnectionId> after = ConnectionId::Parse(token);
  if (!token.empty() && !after) return InvalidField("page_token", "not from an earlier page");
  uint32_t left = PageSize(size);
  ConnectionId last;
  for (auto next = after ? ids.upper_bound(*after) : ids.begin(); next != ids.end(); ++next) {
    if (!listed(*next)) continue;
    if (left-- == 0) return last.ToString();
    add(last = *next);
  }
  return "";
}

// `name` gives an entry's name, `order` the place of a name, and `combine` takes an entry that both
// pages have.
template <typename Response, typename Entry>
void Merge(Response& page, Response& other, pb::RepeatedPtrField<Entry>* (Response::*field)(),
           uint32_t page_size, auto name, auto order, auto combine) {
  if ((other.*field)()->empty()) return;
  absl::btree_map<decltype(order(std::string())), Entry*> all;
  for (Response* source : {&page, &other}) {
    for (Entry& entry : *(source->*field)()) {
      const auto [place, added] = all.try_emplace(order(std::invoke(name, entry)), &entry);
      if (!added) combine(*place->second, entry);
    }
  }
  pb::RepeatedPtrField<Entry> merged;
  for (const auto& [place, entry] : all) {
    if (std::cmp_less(merged.size(), PageSize(page_size))) merged.Add(std::move(*entry));
  }
  const bool more = std::cmp_less(merged.size(), all.size()) || !page.next_page_token().empty() ||
                    !other.next_page_token().empty();
  page.set_next_page_token(more ? std::invoke(name, *merged.rbegin()) : "");
  (page.*field)()->Swap(&merged);
}

ConnectionId IdOrder(const std::string& id) {
  return ConnectionId::Parse(id).value_or(ConnectionId());
}

}  // namespace

v1::Member MemberOf(ConnectionId id, const std::string& user) {
  v1::Member member;
  member.set_connection(id.ToString());
  member.set_user(user);
  return member;
}

absl::StatusOr<v1::MembersResponse> ListMembers(const Registry& registry, const Topic& topic,
                                                uint32_t page_size, std::string_view page_token) {
  if (topic.automatic()) {
    return InvalidField("topic", "is automatic; ListConnections gives a user's sockets");
  }
  v1::MembersResponse response;
  const Registry::Ids& members = registry.Subscribers(topic.name).members;
  const auto token = Page(
      members, page_size, page_token, [](ConnectionId) { return true; },
      [&](ConnectionId id) {
        *response.add_members() = MemberOf(id, registry.Find(id)->who.user());
      });
  if (!token.ok()) return token.status();
  response.set_count(members.size());
  response.set_next_page_token(*token);
  return response;
}

v1::ListTopicsResponse ListTopics(const Registry& registry, const v1::ListTopicsRequest& request,
                                  const TopicScope& scope) {
  v1::ListTopicsResponse response;
  const std::string prefix = CanonicalTopic(request.prefix());
  const auto& topics = registry.topics();
  auto next = request.page_token() < prefix ? topics.lower_bound(prefix)
                                            : topics.upper_bound(request.page_token());
  for (uint32_t left = PageSize(request.page_size());
       next != topics.end() && next->starts_with(prefix);) {
    if (!scope.Covers(*next)) {
      const std::optional<std::string_view> start = scope.NextAfter(*next);
      next = start ? topics.lower_bound(*start) : topics.end();
      continue;
    }
    if (left-- == 0) {
      response.set_next_page_token(response.topics().rbegin()->topic());
      break;
    }
    v1::TopicInfo& info = *response.add_topics();
    info.set_topic(std::string(*next));
    for (const Registry::GatewayCount count : registry.Subscribers(*next).by_gateway) {
      info.set_subscribers(info.subscribers() + count.sockets);
    }
    ++next;
  }
  return response;
}

absl::StatusOr<v1::ListConnectionsResponse> ListConnections(
    const Registry& registry, const v1::ListConnectionsRequest& request, const TopicScope& scope) {
  v1::ListConnectionsResponse response;
  const Registry::Ids& ids = request.user().empty()
                                 ? registry.connections()
                                 : registry.SocketsOf(CanonicalId(request.user())).members;
  const auto in_scope = [&](const auto& held) { return scope.Covers(held.first); };
  const auto listed = [&](ConnectionId id) {
    return !scope.limited() || std::ranges::any_of(registry.Find(id)->topics, in_scope);
  };
  const auto token =
      Page(ids, request.page_size(), request.page_token(), listed, [&](ConnectionId id) {
        const auto& [who, topics] = *registry.Find(id);
        v1::ConnectionInfo& info = *response.add_connections();
        info.set_connection(id.ToString());
        info.set_user(who.user());
        info.set_admin(who.admin());
        info.set_guest(IsGuest(who));
        *info.mutable_expires_at() = who.expires_at();
        info.set_subscriptions(std::ranges::count_if(topics, in_scope));
      });
  if (!token.ok()) return token.status();
  response.set_next_page_token(*token);
  return response;
}

void MergePages(v1::MembersResponse& page, v1::MembersResponse& other, uint32_t page_size) {
  page.set_count(page.count() + other.count());
  Merge(page, other, &v1::MembersResponse::mutable_members, page_size, &v1::Member::connection,
        IdOrder, [&page](auto&, auto&) { page.set_count(page.count() - 1); });
}

void MergePages(v1::ListTopicsResponse& page, v1::ListTopicsResponse& other, uint32_t page_size) {
  Merge(
      page, other, &v1::ListTopicsResponse::mutable_topics, page_size, &v1::TopicInfo::topic,
      [](const std::string& topic) { return topic; },
      [](auto& sum, auto& more) { sum.set_subscribers(sum.subscribers() + more.subscribers()); });
}

void MergePages(v1::ListConnectionsResponse& page, v1::ListConnectionsResponse& other,
                uint32_t page_size) {
  Merge(page, other, &v1::ListConnectionsResponse::mutable_connections, page_size,
        &v1::ConnectionInfo::connection, IdOrder, [](auto&, auto&) {});
}

}  // namespace belfry
