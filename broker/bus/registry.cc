#include "broker/bus/registry.h"

#include <algorithm>
#include <limits>

namespace belfry {

void Registry::Audience::Add(ConnectionId id) {
  members.insert(id);
  auto* share = std::ranges::find(shares, id.gateway, &Share::gateway);
  if (share == shares.end()) share = &shares.emplace_back(Share{id.gateway, 0});
  ++share->sockets;
}

void Registry::Audience::Remove(ConnectionId id) {
  members.erase(id);
  auto* share = std::ranges::find(shares, id.gateway, &Share::gateway);
  if (--share->sockets == 0) shares.erase(share);
}

bool Registry::Open(ConnectionId id, const v1::Principal& who) {
  if (!connections_.try_emplace(id, Connection{who}).second) return false;
  in_order_.insert(id);
  users_[who.user()].Add(id);
  return true;
}

void Registry::Close(ConnectionId id) {
  const auto closed = connections_.extract(id);
  if (closed.empty()) return;
  const Connection& connection = closed.mapped();
  for (const std::string_view topic : connection.topics) Leave(topics_, topic, id);
  subscriptions_ -= connection.topics.size();
  Leave(users_, connection.who.user(), id);
  in_order_.erase(id);
}

Registry::Outcome Registry::Subscribe(ConnectionId id, std::string_view topic) {
  const auto found = connections_.find(id);
  if (found == connections_.end()) return Outcome::kClosed;
  Connection& connection = found->second;
  if (connection.topics.contains(topic)) return Outcome::kSubscribed;
  if (connection.topics.size() >= limits_.topics_per_connection) return Outcome::kPeerLimit;
  if (subscriptions_ >= limits_.subscriptions) return Outcome::kHubLimit;
  auto& [name, audience] = *topics_.try_emplace(topic).first;
  audience.Add(id);
  connection.topics.insert(name);
  ++subscriptions_;
  return Outcome::kSubscribed;
}

bool Registry::Unsubscribe(ConnectionId id, std::string_view topic) {
  const auto found = connections_.find(id);
  if (found == connections_.end() || found->second.topics.erase(topic) == 0) return false;
  Leave(topics_, topic, id);
  --subscriptions_;
  return true;
}

const v1::Principal* Registry::Find(ConnectionId id) const {
  const auto found = connections_.find(id);
  return found == connections_.end() ? nullptr : &found->second.who;
}

bool Registry::Holds(ConnectionId id, std::string_view topic) const {
  const auto found = connections_.find(id);
  return found != connections_.end() && found->second.topics.contains(topic);
}

std::vector<ConnectionId> Registry::ConnectionsOn(uint64_t gateway) const {
  return {in_order_.lower_bound({gateway, 0}),
          in_order_.upper_bound({gateway, std::numeric_limits<uint64_t>::max()})};
}

std::span<const Registry::Share> Registry::Subscribers(std::string_view topic) const {
  return SharesOf(topics_, topic);
}

std::span<const Registry::Share> Registry::SocketsOf(std::string_view user) const {
  return SharesOf(users_, user);
}

void Registry::Leave(Audiences& audiences, std::string_view name, ConnectionId id) {
  const auto found = audiences.find(name);
  found->second.Remove(id);
  if (found->second.members.empty()) audiences.erase(found);
}

std::span<const Registry::Share> Registry::SharesOf(const Audiences& audiences,
                                                    std::string_view name) {
  const auto found = audiences.find(name);
  if (found == audiences.end()) return {};
  return found->second.shares;
}

}  // namespace belfry
