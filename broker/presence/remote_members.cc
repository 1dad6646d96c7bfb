#include "broker/presence/remote_members.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "broker/sockets/registry/listing.h"

namespace belfry {

bool RemoteMembers::Add(uint64_t broker, std::string_view topic, const v1::Member& member) {
  const std::optional<ConnectionId> id = ConnectionId::Parse(member.connection());
  if (!id) return false;
  TopicMembers& room = rooms_[topic];
  const auto [place, added] =
      room.entries.try_emplace(*id, Claim{member.user(), {}, registry_.Holds(*id, topic)});
  Claim& entry = place->second;
  if (std::ranges::count(entry.brokers, broker) == 0) entry.brokers.push_back(broker);
  if (added && entry.local) ++room.local;
  return added && !entry.local;
}

bool RemoteMembers::Remove(uint64_t broker, std::string_view topic, ConnectionId id) {
  const auto room = rooms_.find(topic);
  if (room == rooms_.end()) return false;
  auto& [entries, locals] = room->second;
  const auto place = entries.find(id);
  if (place == entries.end()) return false;
  auto& brokers = place->second.brokers;
  brokers.erase(std::remove(brokers.begin(), brokers.end(), broker), brokers.end());
  if (!brokers.empty()) return false;
  const bool local = place->second.local;
  locals -= local ? 1 : 0;
  entries.erase(place);
  if (entries.empty()) rooms_.erase(room);
  return !local;
}

bool RemoteMembers::Replace(uint64_t broker, const v1::Room& room) {
  bool changed = false;
  absl::flat_hash_set<std::string_view, StringHash> listed;
  for (const v1::Member& member : room.members()) {
    changed |= Add(broker, room.topic(), member);
    listed.insert(member.connection());
  }
  std::vector<ConnectionId> gone;
  if (const auto found = rooms_.find(room.topic()); found != rooms_.end()) {
    for (const auto& [id, entry] : found->second.entries) {
      if (std::ranges::count(entry.brokers, broker) > 0 && !listed.contains(id.ToString())) {
        gone.push_back(id);
      }
    }
  }
  for (const ConnectionId id : gone) changed |= Remove(broker, room.topic(), id);
  return changed;
}

std::vector<std::string> RemoteMembers::Topics() const {
  std::vector<std::string> topics;
  topics.reserve(rooms_.size());
  for (const auto& [topic, room] : rooms_) topics.push_back(topic);
  return topics;
}

bool RemoteMembers::NoteLocal(std::string_view topic, ConnectionId id, bool holds) {
  const auto room = rooms_.find(topic);
  if (room == rooms_.end()) return false;
  auto& [entries, locals] = room->second;
  const auto place = entries.find(id);
  if (place == entries.end()) return false;
  if (std::exchange(place->second.local, holds) != holds) holds ? ++locals : --locals;
  return true;
}

size_t RemoteMembers::Count(std::string_view topic) const {
  const auto room = rooms_.find(topic);
  return room == rooms_.end() ? 0 : room->second.entries.size() - room->second.local;
}

v1::MembersResponse RemoteMembers::FirstPage(std::string_view topic) const {
  v1::MembersResponse page;
  page.set_count(Count(topic));
  if (page.count() == 0) return page;
  for (const auto& [id, entry] : rooms_.at(topic).entries) {
    if (page.members_size() == int{kMaxPageSize}) break;
    if (!entry.local) *page.add_members() = MemberOf(id, entry.user);
  }
  return page;
}

}  // namespace belfry
