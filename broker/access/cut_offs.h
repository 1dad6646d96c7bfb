#pragma once

#include <string>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "broker/db/database.h"

// The moments at which backends disconnected users, kept so that they outlive the broker.

namespace belfry {

void StoreCutOff(Transaction& tx, const std::string& user, absl::Time moment);

std::vector<std::pair<std::string, absl::Time>> LoadCutOffs(Transaction& tx);

}  // namespace belfry
