#pragma once

#include <functional>
#include <string_view>
#include <utility>
#include <vector>

#include "belfry/v1/link.pb.h"
#include "broker/access/permits.h"
#include "broker/cluster/routing.h"
#include "broker/presence/presence.h"
#include "broker/publish/after_reply.h"
#include "broker/publish/publisher.h"
#include "broker/sockets/registry/registry.h"
#include "common/base/ids.h"
#include "common/protocol/topic.h"

namespace belfry {

// The only writer of sockets and subscriptions into the registry, so that no change goes
// unannounced: presence topics carry joins and leaves, admin:connections carries every open and
// close, and other brokers learn which topics this one needs. It checks no gate.
class Sockets {
 public:
  struct Parts {
    const TopicRules& rules;
    Registry& registry;
    Permits& permits;
    Presence& presence;
    Publisher& publisher;
    Routing& routing;
  };

  struct SubscribeOptions {
    bool by_backend = false;
    // The socket held the topic before its gateway lost its link. Presence announces no join.
    bool restored = false;
    // The same message asks for rt.members, whose reply will list the socket itself.
    bool lists_members = false;
  };

  explicit Sockets(const Parts& parts) : parts_(parts) {}

  // The topics that a socket has from open to close, as far as other brokers must know of them.
  static std::vector<Topic> AutomaticTopics(ConnectionId id, const v1::Principal& who);

  // `callback` is called just before a socket leaves the registry, for whatever reason.
  void OnClose(std::function<void(ConnectionId)> callback) { on_close_ = std::move(callback); }

  // Returns false if `id` is open already.
  bool Open(ConnectionId id, const v1::Principal& who, bool restored, AfterReply& after_reply);
  // Does nothing if `id` is not open.
  void Close(ConnectionId id, std::string_view reason, AfterReply& after_reply);

  // Subscribing to one of the socket's own automatic topics succeeds and changes nothing.
  Registry::SubscribeResult Subscribe(ConnectionId id, const Topic& topic, SubscribeOptions options,
                                      AfterReply& after_reply);
  // Does nothing if the socket does not have the topic.
  void Unsubscribe(ConnectionId id, const Topic& topic, AfterReply& after_reply);

 private:
  // `last_member` is the end of the event's JSON object.
  void AnnounceToAdmins(std::string_view event, ConnectionId id, std::string_view last_member,
                        AfterReply& after_reply);

  Parts parts_;
  std::function<void(ConnectionId)> on_close_ = [](ConnectionId) {};
};

}  // namespace belfry
