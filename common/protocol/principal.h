#pragma once

#include <string>

#include "belfry/v1/link.pb.h"
#include "common/base/json.h"

namespace belfry {

inline bool IsGuest(const v1::Principal& who) { return who.user().empty(); }

// Returns the user's id as a JSON value, which is null for a guest.
inline std::string UserJson(const v1::Principal& who) {
  return IsGuest(who) ? "null" : Quoted(who.user());
}

}  // namespace belfry
