#pragma once

#include <span>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "common/base/clock.h"
#include "common/runtime/settings.h"

namespace belfry {

std::string_view Version();

// What both programs do around their own work: prepares the process, answers --help and --version,
// loads the settings and calls `run`. A failure becomes one line on stderr and the exit code 1.
int Main(std::string_view program, std::span<const Setting> table, std::span<char*> argv,
         absl::FunctionRef<absl::Status(Settings&)> run);

enum class Stop : uint8_t { kDrain, kNow };

// Blocks until SIGTERM, which drains, or SIGINT. These three are only for code under Main.
Stop AwaitStopSignal();

// Waits until `done` or for `limit`. Returns false if a stop signal came first.
bool AwaitUnlessStopped(Duration limit, absl::FunctionRef<bool()> done);

// As SIGINT, from any thread.
void RaiseStopSignal();

}  // namespace belfry
