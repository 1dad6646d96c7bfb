#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "belfry/v1/link.pb.h"
#include "belfry/v1/peer.pb.h"
#include "broker/access/gates.h"
#include "broker/access/permit.h"
#include "broker/access/permits.h"
#include "broker/auth/closed_sockets.h"
#include "broker/auth/cut_off_cache.h"
#include "broker/gateways/downlinks.h"
#include "broker/publish/after_reply.h"
#include "broker/sockets/registry/registry.h"
#include "broker/sockets/sockets.h"
#include "common/base/ids.h"
#include "common/protocol/topic.h"
#include "common/runtime/audit.h"

namespace belfry {

// Carries out a loss of access on this broker: it takes topics from sockets, and closes sockets.
// The notice to the gateway is queued in the same step that changes the registry, so it precedes
// every later publication. A subscription that a backend made passes no gate, and is left alone.
//
// It listens to Permits. A subscription whose permit says no is revoked. One whose permit cannot be
// checked is suspended: it goes back to the gateway, which asks for it again as after a lost link.
class Evictor {
 public:
  struct Parts {
    const TopicRules& rules;
    Registry& registry;
    Permits& permits;
    CutOffCache& cut_offs;
    ClosedSockets& closed;
    Sockets& sockets;
    Downlinks& downlinks;
  };

  // Which of a user's sockets a cut-off applies to, among those in its scope.
  enum class Closing : uint8_t {
    kAll,               // For a cut-off that is being made now.
    kOlderCredentials,  // For one that arrives late, when the user may have signed in again.
  };

  explicit Evictor(const Parts& parts);

  // Applies an authz_changed, a cut-off or a close.
  v1::Closings Apply(const v1::Removal& removal, Closing closing);

  // While the log of removals is not current, subscriptions behind the tenant gate are suspended.
  void SetLogCurrent(bool current);

  // Revokes or suspends the subscriptions of a permit that does not allow reading.
  void OnPermitLost(const Permit& permit);

  // The topics that a socket has through a gate which looks only at its credentials.
  std::vector<Topic> TopicsHeldByCredentials(ConnectionId id) const;

  // These two take a topic that the socket holds, also from a backend's subscription.
  void Revoke(ConnectionId id, const Topic& topic, const Permit* permit, Verdict verdict,
              AfterReply& after_reply);
  void Suspend(ConnectionId id, const Topic& topic, std::string_view audit_reason,
               AfterReply& after_reply);

  // Takes a topic that has just failed its gate, and tells the gateway in `result`, which is part
  // of a reply that the caller is making.
  void EvictInReply(ConnectionId id, const Topic& topic, const Permit* permit, Verdict verdict,
                    v1::Result& result, AfterReply& after_reply);

 private:
  void Evict(const v1::Removal::Evicted& order);
  void ApplyCutOff(const CutOff& cut_off, Closing closing, v1::Closings& closings);
  void TakeTenant(ConnectionId id, const std::string& tenant);
  // `refusal` is what the socket is told. Does nothing if it is not open.
  void Disconnect(ConnectionId id, v1::Refusal refusal, v1::Closings& closings);

  // False if the socket does not have the topic, or has it from a backend.
  bool HoldsByGate(ConnectionId id, std::string_view topic) const;
  void TakeTopic(ConnectionId id, const Topic& topic, Audit& audit, std::string_view audit_reason,
                 AfterReply& after_reply);
  void SendRevoked(ConnectionId id, const Topic& topic, std::string_view reason, bool by_gate);

  Parts parts_;
  Audit evicted_{"evicted"};
  Audit suspended_{"suspended"};
  Audit disconnected_{"disconnected"};
};

}  // namespace belfry
