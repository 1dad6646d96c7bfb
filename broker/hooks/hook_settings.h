#pragma once

#include <cstddef>
#include <string>

namespace belfry {

// A hook is a service of the application's that the broker asks: the authorizer or the moderator.

inline constexpr size_t kMaxHookBatch = 100;  // Questions in one call.
inline constexpr size_t kMaxHookCalls = 4;    // Under way at a time, to one hook.

struct HookSettings {
  std::string url;  // Empty if the application has no such hook.
  std::string key;
};

}  // namespace belfry
