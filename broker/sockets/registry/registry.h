#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/container/node_hash_map.h"
#include "belfry/v1/link.pb.h"
#include "common/base/ids.h"
#include "common/base/text.h"

namespace belfry {

class Permit;

// The table of which socket is subscribed to which topic. It knows nothing of gates, threads or
// time, and no operation walks more than the socket, topic or gateway that it names. Topics must be
// canonical.
class Registry {
 public:
  struct Limits {
    size_t topics_per_connection;
    size_t subscriptions;
  };

  enum class SubscribeResult : uint8_t { kSubscribed, kClosed, kSocketLimit, kBrokerLimit };

  // How many of a topic's subscribers one gateway has.
  struct GatewayCount {
    uint64_t gateway;
    uint32_t sockets;
  };

  using Ids = absl::btree_set<ConnectionId>;

  // The sockets that hold one topic, or that belong to one user.
  struct Audience {
    Ids members;                                      // Without guests.
    absl::InlinedVector<GatewayCount, 1> by_gateway;  // With guests. Publishing needs only this.
  };

  struct Subscription {
    bool by_backend = false;
    std::shared_ptr<Permit> permit;  // Set if the gate needs one. Holding it keeps it up to date.
  };

  struct Socket {
    v1::Principal who;
    // The keys are views of the registry's own copy of each name.
    absl::flat_hash_map<std::string_view, Subscription, StringHash> topics;
  };

  explicit Registry(Limits limits) : limits_(limits) {}

  // False if `id` is open already.
  bool Open(ConnectionId id, const v1::Principal& who);
  // `id` must be open, and `who` the same user.
  void Refresh(ConnectionId id, const v1::Principal& who) { connections_.at(id).who = who; }
  // Frees everything that `id` held. Does nothing if it is not open.
  void Close(ConnectionId id);

  // A refusal changes nothing. A repeat takes no slot, and can only make `by_backend` true.
  SubscribeResult Subscribe(ConnectionId id, std::string_view topic,
                            const Subscription& subscription);
  // `id` must hold `topic`.
  void SetPermit(ConnectionId id, std::string_view topic, std::shared_ptr<Permit> permit) {
    connections_.at(id).topics.at(topic).permit = std::move(permit);
  }
  // False if `id` did not hold `topic`.
  bool Unsubscribe(ConnectionId id, std::string_view topic);

  // What these return is valid until the next change.

  // Null unless `id` is open.
  const Socket* Find(ConnectionId id) const;
  bool Holds(ConnectionId id, std::string_view topic) const;
  const Audience& Subscribers(std::string_view topic) const;
  const Audience& SocketsOf(std::string_view user) const;
  std::vector<ConnectionId> ConnectionsOn(uint64_t gateway) const;

  const Ids& connections() const { return ids_in_order_; }
  const absl::btree_set<std::string_view>& topics() const { return topics_in_order_; }
  size_t subscriptions() const { return subscriptions_; }

 private:
  using Audiences = StableStringMap<Audience>;

  void Leave(std::string_view topic, ConnectionId id);
  const Audience& Lookup(const Audiences& audiences, std::string_view name) const;

  Limits limits_;
  absl::node_hash_map<ConnectionId, Socket> connections_;
  Audiences topics_;
  Audiences users_;  // Each user's sockets, which are the subscribers of their automatic topics.
  Audience nobody_;
  size_t subscriptions_ = 0;
  // The keys of `connections_` and `topics_`, for paging.
  Ids ids_in_order_;
  absl::btree_set<std::string_view> topics_in_order_;
};

}  // namespace belfry
