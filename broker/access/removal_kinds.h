#pragma once

#include <optional>
#include <string>

#include "belfry/v1/peer.pb.h"
#include "broker/access/fact.h"

namespace belfry {

// A v1::Removal is one act of taking access away, in the form in which it passes between brokers.
// These functions make two of its kinds.

// The permits that depend on another version of this fact must be checked again.
v1::Removal ChangeRemoval(Fact change);
// One socket must stay closed. It is `removed` if Disconnect asked for that.
v1::Removal CloseRemoval(const std::string& connection, bool removed);

// The fact that has changed, if the removal is one that has permits checked again. A kind that this
// release does not know has every permit checked.
std::optional<Fact> ChangeOf(const v1::Removal& removal);

}  // namespace belfry
