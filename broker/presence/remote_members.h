#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/inlined_vector.h"
#include "belfry/v1/bus.pb.h"
#include "belfry/v1/peer.pb.h"
#include "broker/sockets/registry/registry.h"
#include "common/base/ids.h"
#include "common/base/text.h"

namespace belfry {

// A copy of the other brokers' members, for the presence topics that this broker has an interest
// in.
//
// While its gateway moves, a socket may be claimed by two brokers, this one among them. It is a
// member while any broker claims it, so the order in which their changes arrive does not matter.
class RemoteMembers {
 public:
  explicit RemoteMembers(const Registry& registry) : registry_(registry) {}

  // These three return whether the topic's members, here and elsewhere, have changed.
  bool Add(uint64_t broker, std::string_view topic, const v1::Member& member);
  bool Remove(uint64_t broker, std::string_view topic, ConnectionId id);
  bool Replace(uint64_t broker, const v1::Room& room);

  void Forget(std::string_view topic) { rooms_.erase(topic); }
  std::vector<std::string> Topics() const;

  // Must be told when a socket here joins or leaves. Returns whether another broker claims it.
  bool NoteLocal(std::string_view topic, ConnectionId id, bool holds);

  // These two leave out the members that this broker's registry has too.
  size_t Count(std::string_view topic) const;
  v1::MembersResponse FirstPage(std::string_view topic) const;

 private:
  struct Claim {
    std::string user;
    absl::InlinedVector<uint64_t, 1> brokers;
    bool local = false;  // The registry has it too.
  };
  struct TopicMembers {
    absl::btree_map<ConnectionId, Claim> entries;
    size_t local = 0;  // How many of the entries are local.
  };

  const Registry& registry_;
  StringMap<TopicMembers> rooms_;
};

}  // namespace belfry
