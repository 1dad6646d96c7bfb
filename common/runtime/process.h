#pragma once

#include <span>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "common/base/clock.h"
#include "common/runtime/settings.h"

namespace belfry {

std::string_view Version();

// The body of both programs' main(). It prepares the process, answers --help and --version, loads
// the settings and calls `run`. A failure becomes one line on stderr and the exit code 1.
int Main(std::string_view program, std::span<const Setting> table, std::span<char*> argv,
         absl::FunctionRef<absl::Status(Settings&)> run);

enum class Stop : uint8_t { kDrain, kNow };

// Blocks until a stop signal comes. SIGTERM gives kDrain, and SIGINT gives kNow. Meanwhile it calls
// `reload` twice a second, and with true at each SIGHUP. This function and the next two work only
// in code that Main has called.
Stop AwaitStopSignal(absl::FunctionRef<void(bool asked)> reload = [](bool) {});

// Waits until `done` returns true or `limit` has passed. Returns false if a stop signal came first.
bool AwaitUnlessStopped(Duration limit, absl::FunctionRef<bool()> done);

// Stops the program as SIGINT would. It may be called on any thread.
void RaiseStopSignal();

}  // namespace belfry
