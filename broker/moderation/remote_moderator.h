#pragma once

#include <memory>

#include "broker/hooks/hook_settings.h"
#include "broker/moderation/moderator.h"
#include "common/rpc/loop.h"
#include "common/runtime/metrics.h"

namespace belfry {

// The application's moderator, or null if it has none.
std::unique_ptr<Moderator> NewRemoteModerator(const HookSettings& settings, Loop& loop,
                                              Metrics& metrics);

}  // namespace belfry
