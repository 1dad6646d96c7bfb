#include "broker/sockets/registry/registry.h"

#include <algorithm>
#include <limits>

#include "common/protocol/principal.h"

namespace belfry {
namespace {

using GatewayCount = Registry::GatewayCount;

void Add(Registry::Audience& audience, ConnectionId id, const v1::Principal& who) {
  if (!IsGuest(who)) audience.members.insert(id);
  auto* count = std::ranges::find(audience.by_gateway, id.gateway, &GatewayCount::gateway);
  if (count == audience.by_gateway.end())
    count = &audience.by_gateway.emplace_back(GatewayCount{id.gateway, 0});
  ++count->sockets;
}

// Returns whether anybody is left.
bool Remove(Registry::Audience& audience, ConnectionId id) {
  audience.members.erase(id);
  auto* count = std::ranges::find(audience.by_gateway, id.gateway, &GatewayCount::gateway);
  if (--count->sockets == 0) audience.by_gateway.erase(count);
  return !audience.by_gateway.empty();
}

}  // namespace

bool Registry::Open(ConnectionId id, const v1::Principal& who) {
  if (!connections_.try_emplace(id, Socket{who}).second) return false;
  ids_in_order_.insert(id);
  if (!IsGuest(who)) Add(users_[who.user()], id, who);
  return true;
}

void Registry::Close(ConnectionId id) {
  const auto closed = connections_.extract(id);
  if (closed.empty()) return;
  const auto& [who, topics] = closed.mapped();
  for (const auto& [topic, subscription] : topics) Leave(topic, id);
  if (!IsGuest(who) && !Remove(users_.at(who.user()), id)) users_.erase(who.user());
  ids_in_order_.erase(id);
}

Registry::SubscribeResult Registry::Subscribe(ConnectionId id, std::string_view topic,
                                              const Subscription& subscription) {
  const auto found = connections_.find(id);
  if (found == connections_.end()) return SubscribeResult::kClosed;
  auto& [who, topics] = found->second;
  if (const auto held = topics.find(topic); held != topics.end()) {
    held->second.by_backend = held->second.by_backend || subscription.by_backend;
    return SubscribeResult::kSubscribed;
  }
  if (topics.size() >= limits_.topics_per_connection) return SubscribeResult::kSocketLimit;
  if (subscriptions_ >= limits_.subscriptions) return SubscribeResult::kBrokerLimit;
  auto& [name, audience] = *topics_.try_emplace(topic).first;
  if (audience.by_gateway.empty()) topics_in_order_.insert(name);
  Add(audience, id, who);
  topics.emplace(name, subscription);
  ++subscriptions_;
  return SubscribeResult::kSubscribed;
}

bool Registry::Unsubscribe(ConnectionId id, std::string_view topic) {
  const auto found = connections_.find(id);
  if (found == connections_.end() || found->second.topics.erase(topic) == 0) return false;
  Leave(topic, id);
  return true;
}

const Registry::Socket* Registry::Find(ConnectionId id) const {
  const auto found = connections_.find(id);
  return found == connections_.end() ? nullptr : &found->second;
}

bool Registry::Holds(ConnectionId id, std::string_view topic) const {
  const Socket* connection = Find(id);
  return connection != nullptr && connection->topics.contains(topic);
}

const Registry::Audience& Registry::Subscribers(std::string_view topic) const {
  return Lookup(topics_, topic);
}

const Registry::Audience& Registry::SocketsOf(std::string_view user) const {
  return Lookup(users_, user);
}

std::vector<ConnectionId> Registry::ConnectionsOn(uint64_t gateway) const {
  return {ids_in_order_.lower_bound({gateway, 0}),
          ids_in_order_.upper_bound({gateway, std::numeric_limits<uint64_t>::max()})};
}

void Registry::Leave(std::string_view topic, ConnectionId id) {
  --subscriptions_;
  const auto found = topics_.find(topic);
  if (Remove(found->second, id)) return;
  topics_in_order_.erase(topic);
  topics_.erase(found);
}

const Registry::Audience& Registry::Lookup(const Audiences& audiences,
                                           std::string_view name) const {
  const auto found = audiences.find(name);
  return found == audiences.end() ? nobody_ : found->second;
}

}  // namespace belfry
