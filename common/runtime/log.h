#pragma once

#include <spdlog/common.h>
#include <span>
#include <string_view>
#include <utility>

#include "common/runtime/settings.h"

namespace belfry {

inline constexpr Setting kLogFormat{"LOG_FORMAT", "auto",
                                    "json, text, or auto, which is text on a terminal."};
inline constexpr Setting kLogLevel{"LOG_LEVEL", "info",
                                   "info, warning or error. The audit log is at info."};

// Sends spdlog's lines, gRPC's and Protobuf's to stderr, as those two settings say.
void StartLog(Settings& settings);

using LogField = std::pair<std::string_view, std::string_view>;

// A line at info whose fields are members of their own in JSON. Empty ones are left out.
void LogFields(std::string_view message, std::span<const LogField> fields);

}  // namespace belfry
