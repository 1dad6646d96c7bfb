#pragma once

#include <functional>

#include "belfry/v1/peer.pb.h"
#include "broker/wiring/bus.h"

namespace belfry {

// Answers from what this broker holds, whether its own backend asks or another broker.
void Answer(Bus& bus, const v1::Query& query, const std::function<void(v1::Reply)>& done);

// Asks every broker, this one included, and makes one reply of theirs. `partial` means that some
// did not answer.
void AskEverywhere(Bus& bus, const v1::Query& query,
                   const std::function<void(absl::StatusOr<v1::Reply>, bool partial)>& done);

}  // namespace belfry
