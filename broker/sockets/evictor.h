#pragma once

#include <string_view>

#include "broker/access/gates.h"
#include "broker/access/permits.h"
#include "broker/gateways/downlinks.h"
#include "broker/sockets/subscriptions.h"
#include "common/runtime/audit.h"

namespace belfry {

// Takes topics away from sockets that no longer pass their gates. The notice is queued on the link
// in the same step, so it precedes every later publication. A backend's subscriptions are spared.
class Evictor {
 public:
  Evictor(const TopicRules& rules, const Registry& registry, Permits& permits,
          Membership& membership, Publisher& publisher, Downlinks& downlinks)
      : rules_(rules),
        registry_(registry),
        permits_(permits),
        membership_(membership),
        publisher_(publisher),
        downlinks_(downlinks) {}

  // Revokes the permit's subscriptions. If it is only unknown, it hands them back to their
  // gateways, which ask for them again as they do after a lost link.
  void OnLost(const Permit& permit);

  // Does what an authz_changed event says.
  void Obey(const v1::Removal::Evicted& order);

  // For a reply that is being made. It tells the gateway through `result`.
  void Evict(ConnectionId id, const Topic& topic, const Permit* permit, Verdict verdict,
             v1::Result& result);

 private:
  // False if the socket does not hold the topic, or holds it for a backend.
  bool Remove(ConnectionId id, const Topic& topic, Audit& audit, std::string_view true_reason);
  void SendRevoked(ConnectionId id, const Topic& topic, std::string_view reason);

  const TopicRules& rules_;
  const Registry& registry_;
  Permits& permits_;
  Membership& membership_;
  Publisher& publisher_;
  Downlinks& downlinks_;
  Audit evicted_{"evicted"};
  Audit suspended_{"suspended"};
};

}  // namespace belfry
