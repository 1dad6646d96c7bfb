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

// Sends the log lines of spdlog, gRPC and Protobuf to stderr, as LOG_FORMAT and LOG_LEVEL say.
void StartLog(Settings& settings);

using LogField = std::pair<std::string_view, std::string_view>;

// Logs `message` at the level info. In the JSON format, each field is a member of its own. Fields
// with empty values are left out.
void LogFields(std::string_view message, std::span<const LogField> fields);

}  // namespace belfry
