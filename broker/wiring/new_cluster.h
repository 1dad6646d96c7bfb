#pragma once

#include <chrono>
#include <memory>

#include "broker/cluster/cluster.h"

namespace belfry {

class ConnectionPool;
class Loop;
class Metrics;
class Transport;

// The cluster of a broker that has a database and no transport. Its lease admits no other broker.
std::unique_ptr<Cluster> NewLoneCluster(std::chrono::seconds lease_duration, ConnectionPool& pool,
                                        Loop& loop, Metrics& metrics);

// The cluster of brokers that reach each other through `transport`. Only brokers with the same kind
// of transport may hold leases together.
std::unique_ptr<Cluster> NewJoinedCluster(std::unique_ptr<Transport> transport,
                                          std::chrono::seconds lease_duration, ConnectionPool& pool,
                                          Loop& loop, Metrics& metrics);

}  // namespace belfry
