#pragma once

#include <cstdint>
#include <functional>

#include "absl/status/statusor.h"
#include "belfry/v1/bus.pb.h"
#include "belfry/v1/peer.pb.h"
#include "broker/auth/ticket_exchange.h"
#include "broker/cluster/peers.h"
#include "broker/cluster/routing.h"
#include "broker/gateways/downlinks.h"
#include "broker/sockets/commands/backend_subscriptions.h"
#include "broker/sockets/evictor.h"
#include "broker/sockets/registry/registry.h"
#include "common/base/future.h"
#include "common/protocol/topic.h"

namespace belfry {

// Serves the calls whose answer depends on which sockets a broker has, such as Stats and Subscribe.
// Each broker answers a v1::Query from what it holds, for its own backends and for its peers, and
// the one that was called merges the replies.
class BrokerQueries {
 public:
  struct Parts {
    const TopicRules& rules;
    const Registry& registry;
    const Downlinks& downlinks;
    const Routing& routing;
    Peers& peers;
    BackendSubscriptions& subscriptions;
    Evictor& evictor;
    TicketExchange& tickets;
    std::function<uint32_t()> settings_fingerprint;
  };

  struct Merged {
    v1::Reply reply;
    bool partial = false;  // Some broker did not answer.
  };

  explicit BrokerQueries(const Parts& parts);

  // Asks every broker, this one first. `query` must last until the answer.
  Future<absl::StatusOr<Merged>> AskEverywhere(const v1::Query& query);

 private:
  Future<v1::Reply> Answer(const v1::Query& query);
  v1::StatsResponse Stats() const;
  absl::StatusOr<v1::MembersResponse> Members(const v1::MembersRequest& request) const;
  Future<v1::Reply> ChangeSubscription(decltype(&BackendSubscriptions::Subscribe) change,
                                       const v1::SubscriptionRequest& request);

  Parts parts_;
};

}  // namespace belfry
