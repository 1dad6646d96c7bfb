#pragma once

#include <span>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "common/settings.h"

namespace belfry {

std::string_view Version();

// What both programs do around their own work: prepares the process, answers --help and --version,
// loads the settings and calls `run`. A failure becomes one line on stderr and the exit code 1.
int Main(std::string_view program, std::span<const Setting> table, std::span<char*> argv,
         absl::FunctionRef<absl::Status(Settings&)> run);

// Blocks until SIGINT or SIGTERM. Only for code under Main.
void AwaitStopSignal();

// Ends that wait, from any thread.
void RaiseStopSignal();

// Lifts the soft limit on open files to the hard one.
void RaiseFileLimit();

}  // namespace belfry
