#pragma once

#include <string>

#include "belfry/v1/peer.pb.h"
#include "broker/bus/bus.h"

namespace belfry {

// The ways of taking access away, in the form in which they pass between brokers.

v1::Removal RemovalOf(Fact change);
// For an authz_changed.
v1::Removal RemovalOf(const Draft& draft);
v1::Removal CutOffRemoval(const std::string& user, absl::Time moment);
v1::Removal CloseRemoval(const std::string& connection, bool removed);

// Applies one to this broker, and returns how many sockets it closed. Checks that it starts go on
// afterwards. A cut-off that is not `fresh` spares the sockets whose credentials are newer.
uint32_t Apply(Bus& bus, const v1::Removal& removal, bool fresh);

// Logs `removals`, which have been applied here. Succeeds once these and all earlier ones are in
// force on every broker.
void AwaitRemovals(Bus& bus, const std::vector<v1::Removal>& removals, Replicator::Done done);

}  // namespace belfry
