#pragma once

#include <string>
#include <string_view>

#include "absl/random/random.h"
#include "absl/time/time.h"

namespace belfry {

// A notification's id is a UUID of version 7 that holds its created_at to the microsecond. So the
// index on user and time also finds a row by its id, and no insert pays for a second, random one.

std::string NewNotificationId(absl::Time created_at, absl::BitGen& random);

// `id` must be a UUID. If it is not a notification's, the time is no row's either.
absl::Time CreatedAt(std::string_view id);

}  // namespace belfry
