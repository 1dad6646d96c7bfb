#pragma once

#include <functional>
#include <vector>

#include "broker/access/permits.h"
#include "broker/auth/cut_off_cache.h"
#include "broker/publish/after_reply.h"
#include "broker/publish/watchers.h"
#include "broker/sockets/commands/command_queue.h"
#include "broker/sockets/evictor.h"
#include "broker/sockets/registry/registry.h"
#include "common/base/ids.h"
#include "common/protocol/topic.h"

namespace belfry {

// Replaces this broker's namespaces while it serves. A subscription notices only a change of its
// own namespace:
//
// - If the namespace is gone, the subscription is revoked.
// - If it has gained or lost presence, the subscription is suspended, and its gateway restores it.
// - If it has another gate, that is asked, as by Recheck. Whoever passes notices nothing.
class NamespaceChanger {
 public:
  struct Parts {
    TopicRules& rules;
    Registry& registry;
    const CutOffCache& cut_offs;
    Permits& permits;
    Evictor& evictor;
    CommandQueue& commands;
    Watchers& watchers;
  };

  explicit NamespaceChanger(const Parts& parts) : parts_(parts) {}

  // Every later request goes by `next`. Calls `done` when every changed gate has
  // been asked about the subscriptions from before.
  void Change(TopicRules next, std::function<void()> done);

 private:
  // Returns the permit that must be asked, if the subscription now needs one.
  Permits::Handle Review(ConnectionId id, const Topic& before, const TopicRules& next,
                         AfterReply& after_reply);

  Parts parts_;
};

}  // namespace belfry
