#pragma once

#include "broker/auth/tickets.h"
#include "broker/cluster/leadership.h"
#include "broker/cluster/routing.h"
#include "broker/publish/publication_rules.h"
#include "broker/publish/publish_pipeline.h"
#include "broker/publish/publish_scheduler.h"
#include "broker/publish/publisher.h"
#include "broker/publish/watchers.h"
#include "broker/server/method_table.h"
#include "broker/services/broker_queries.h"
#include "broker/sockets/disconnector.h"
#include "common/rpc/loop.h"

namespace belfry {

// belfry.v1.Bus, the backends' side of the bus, in three groups of methods. Each function copies
// its parts, and what they refer to must outlive the table.

struct PublishMethodParts {
  const PublicationRules& rules;
  const Publisher& publisher;
  PublishPipeline& pipeline;
  Loop& loop;
};
// Publish, PublishBatch and PublishStream.
void AddPublishMethods(MethodTable& table, const PublishMethodParts& parts);

struct WatchMethodParts {
  const PublicationRules& rules;
  Watchers& watchers;
  PublishScheduler& scheduler;
  Routing& routing;
  const Leadership& leadership;
  Loop& loop;
};
void AddWatchMethod(MethodTable& table, const WatchMethodParts& parts);

struct SocketMethodParts {
  Tickets& tickets;
  BrokerQueries& queries;
  Disconnector& disconnector;
};
// MintTicket, Stats, Members, ListTopics, ListConnections, Subscribe, Unsubscribe and Disconnect.
void AddSocketMethods(MethodTable& table, const SocketMethodParts& parts);

}  // namespace belfry
