#pragma once

#include <optional>
#include <string>

#include "absl/time/time.h"
#include "belfry/v1/peer.pb.h"
#include "broker/access/fact.h"

namespace belfry {

// A v1::Removal is one act of taking access away, in the form in which it passes between brokers.
// These functions make each of its kinds.

// The permits that depend on another version of this fact must be checked again.
v1::Removal ChangeRemoval(Fact change);
// The user's credentials from before `moment` are refused. So are tokens issued up to
// `last_token_at`, if that is not before `moment`.
v1::Removal CutOffRemoval(const std::string& user, absl::Time moment, absl::Time last_token_at);
// One socket must stay closed. It is `removed` if Disconnect asked for that.
v1::Removal CloseRemoval(const std::string& connection, bool removed);

// The fact that has changed, if the removal is one that has permits checked again. A kind that this
// release does not know has every permit checked.
std::optional<Fact> ChangeOf(const v1::Removal& removal);

}  // namespace belfry
