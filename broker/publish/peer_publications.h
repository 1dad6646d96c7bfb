#pragma once

#include "belfry/v1/link.pb.h"
#include "broker/cluster/routing.h"
#include "broker/gateways/downlinks.h"
#include "broker/publish/draft.h"
#include "broker/publish/publish_scheduler.h"
#include "broker/publish/publisher.h"
#include "common/base/clock.h"
#include "common/protocol/topic.h"

namespace belfry {

// Delivers what other brokers have published to this broker's sockets and watchers. The broker that
// it came from has run the pipeline, so it only waits for its turn and is routed.
class PeerPublications {
 public:
  PeerPublications(const TopicRules& rules, Routing& routing, PublishScheduler& scheduler,
                   Publisher& publisher, Downlinks& downlinks);

 private:
  void Deliver(v1::Publication& publication, Duration timeout, const DeliveryReport& report);

  const TopicRules& rules_;
  Publisher& publisher_;
  Downlinks& downlinks_;
  Draft draft_;  // A member only so that its memory is used again.
};

}  // namespace belfry
