#pragma once

#include "absl/status/status.h"

namespace belfry {

// The answer to a call that needs a database, from a broker that has none.
inline absl::Status NoDatabase() {
  return absl::FailedPreconditionError("this call needs storage, and DATABASE_URL is not set");
}

}  // namespace belfry
