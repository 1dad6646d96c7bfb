#pragma once

#include <optional>
#include <string>

#include "belfry/v1/peer.pb.h"
#include "broker/wiring/bus.h"

namespace belfry {

// The ways of taking access away, in the form in which they pass between brokers.

v1::Removal RemovalOf(Fact change);
// For an authz_changed.
v1::Removal RemovalOf(const Draft& draft);
// `last_token_at` counts only if it is not before `moment`.
v1::Removal CutOffRemoval(const std::string& user, absl::Time moment, absl::Time last_token_at);
v1::Removal CloseRemoval(const std::string& connection, bool removed);

// The fact to announce, if the removal is one that has permits checked again. A kind that this
// release does not know has all of them checked.
std::optional<Fact> ChangeOf(const v1::Removal& removal);

// Applies one to this broker, and returns how many sockets it closed. Checks that it starts go on
// afterwards. A cut-off that is not `fresh` spares the sockets whose credentials are newer.
uint32_t Apply(Bus& bus, const v1::Removal& removal, bool fresh);

// Has the permits that `changes` affect checked again, while `spread` waits for the other brokers.
// Calls `done`, with the outcome of `spread`, once both have finished.
void RecheckEverywhere(Bus& bus, std::vector<Fact> changes,
                       const std::function<void(Replicator::Done)>& spread, Replicator::Done done);

// Logs `removals`, and succeeds once they are in force on every broker. The evictions among them
// must have been applied here already.
void AwaitRemovals(Bus& bus, const std::vector<v1::Removal>& removals, Replicator::Done done);

}  // namespace belfry
