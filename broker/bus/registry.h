#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/container/inlined_vector.h"
#include "belfry/v1/link.pb.h"
#include "common/ids.h"
#include "common/text.h"

namespace belfry {

// Which connection holds which topic. It knows no gate, socket, thread or clock, and no operation
// walks more than the connection, topic or gateway that it names. Topics must be canonical.
class Registry {
 public:
  struct Limits {
    size_t topics_per_connection;
    size_t subscriptions;
  };

  enum class Outcome : uint8_t { kSubscribed, kClosed, kPeerLimit, kHubLimit };

  // How many of a topic's subscribers one gateway has.
  struct Share {
    uint64_t gateway;
    uint32_t sockets;
  };

  explicit Registry(Limits limits) : limits_(limits) {}

  // False if `id` is open already.
  bool Open(ConnectionId id, const v1::Principal& who);
  // Frees everything that `id` held. Does nothing if it is not open.
  void Close(ConnectionId id);

  // A refusal changes nothing, and a repeat takes no slot.
  Outcome Subscribe(ConnectionId id, std::string_view topic);
  // False if `id` did not hold `topic`.
  bool Unsubscribe(ConnectionId id, std::string_view topic);

  // Null unless `id` is open.
  const v1::Principal* Find(ConnectionId id) const;
  bool Holds(ConnectionId id, std::string_view topic) const;
  std::vector<ConnectionId> ConnectionsOn(uint64_t gateway) const;

  // Where a topic's subscribers are, and where a user's sockets are. Valid until the next change.
  std::span<const Share> Subscribers(std::string_view topic) const;
  std::span<const Share> SocketsOf(std::string_view user) const;

  size_t connections() const { return connections_.size(); }
  size_t subscriptions() const { return subscriptions_; }
  size_t topics() const { return topics_.size(); }

 private:
  // A set of connections that also counts them by gateway, which is all that publishing needs.
  struct Audience {
    absl::btree_set<ConnectionId> members;
    absl::InlinedVector<Share, 1> shares;

    void Add(ConnectionId id);
    void Remove(ConnectionId id);
  };
  using Audiences = StableStringMap<Audience>;

  struct Connection {
    v1::Principal who;
    absl::flat_hash_set<std::string_view, StringHash> topics;  // Views of keys in `topics_`.
  };

  static void Leave(Audiences& audiences, std::string_view name, ConnectionId id);
  static std::span<const Share> SharesOf(const Audiences& audiences, std::string_view name);

  Limits limits_;
  absl::node_hash_map<ConnectionId, Connection> connections_;
  absl::btree_set<ConnectionId> in_order_;  // The keys of `connections_`.
  Audiences topics_;
  Audiences users_;  // Stands for the automatic topics.
  size_t subscriptions_ = 0;
};

}  // namespace belfry
