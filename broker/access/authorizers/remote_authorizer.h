#pragma once

#include <memory>

#include "broker/access/authorizer.h"
#include "broker/hooks/hook_settings.h"
#include "common/rpc/loop.h"

namespace belfry {

// An application's own authorizer.
std::unique_ptr<Authorizer> NewRemoteAuthorizer(const HookSettings& settings, Loop& loop);

}  // namespace belfry
