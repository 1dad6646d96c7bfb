#pragma once

#include <deque>
#include <memory>

#include "belfry/v1/link.pb.h"
#include "broker/access/authorizer.h"
#include "broker/bus/downlinks.h"
#include "broker/bus/registry.h"
#include "broker/bus/tickets.h"
#include "common/topic.h"

namespace belfry {

// Decides what gateways ask on behalf of their sockets. Each answer is queued on the link in the
// same step that changes the registry, so a gateway sees answers and publications in the order in
// which they were decided.
//
// A socket's commands come in groups. Gates are asked as soon as a group arrives, and a group is
// applied, whole, once its gates have answered and the socket's earlier groups have been applied.
class Hub {
 public:
  Hub(const TopicRules& rules, Authorizer& authorizer, Registry& registry, Tickets& tickets,
      Downlinks& downlinks)
      : rules_(rules),
        authorizer_(authorizer),
        registry_(registry),
        tickets_(tickets),
        downlinks_(downlinks) {}

  // `gateway` is the hello of the link that `item` came on.
  void Handle(const v1::GatewayHello& gateway, const v1::Up& item, Now now);

  // Releases everything that a gateway held.
  void DropGateway(uint64_t gateway);

 private:
  struct Group;

  void MintTicket(ConnectionId id, const v1::Principal& who, Now now);
  void Open(ConnectionId id, const v1::Open& open, uint32_t max_per_user, Now now);
  void Close(ConnectionId id);
  void Refuse(ConnectionId id, v1::Refusal refusal);

  void Enqueue(ConnectionId id, const v1::Commands& commands);
  void ApplyDecided(ConnectionId id);
  void Apply(ConnectionId id, const Group& group);
  v1::Refusal Subscribe(ConnectionId id, const Topic& topic, v1::Refusal verdict);

  const TopicRules& rules_;
  Authorizer& authorizer_;
  Registry& registry_;
  Tickets& tickets_;
  Downlinks& downlinks_;
  absl::flat_hash_map<ConnectionId, std::deque<std::shared_ptr<Group>>> pending_;
};

}  // namespace belfry
