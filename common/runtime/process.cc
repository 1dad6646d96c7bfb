#include "common/runtime/process.h"

#include <fmt/format.h>
#include <unistd.h>
#include <csignal>
#include <cstdlib>

#include "absl/synchronization/mutex.h"
#include "common/runtime/log.h"
#include "common/runtime/log_writer.h"
#include "common/runtime/resources.h"

namespace belfry {
namespace {

sigset_t StopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  return signals;
}

sigset_t StopAndReloadSignals() {
  sigset_t signals = StopSignals();
  sigaddset(&signals, SIGHUP);
  return signals;
}

// A library logs why it aborts just before it does, and that line may still be waiting.
void FlushLogAndAbort(int) {
  LogWriter::Get().Flush();
  std::ignore = raise(SIGABRT);
}

void Prepare() {
  // Debian's abseil has the detector on in release builds, and it aborts inside gRPC.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  // Threads inherit the mask, so only AwaitStopSignal sees these.
  const sigset_t signals = StopAndReloadSignals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  LogWriter::Get();  // Starts its thread, which a signal handler could not.
  struct sigaction on_abort{};
  on_abort.sa_handler = FlushLogAndAbort;
  on_abort.sa_flags = SA_RESETHAND;
  sigaction(SIGABRT, &on_abort, nullptr);
  RaiseFileLimit();
}

}  // namespace

std::string_view Version() { return BELFRY_VERSION; }

int Main(std::string_view program, std::span<const Setting> table, std::span<char*> argv,
         absl::FunctionRef<absl::Status(Settings&)> run) {
  Prepare();
  for (const std::string_view word : argv) {
    if (word != "--help" && word != "--version") continue;
    fmt::print("{} {}\n{}", program, Version(), word == "--help" ? Settings::Help(table) : "");
    return 0;
  }
  absl::StatusOr<Settings> settings = Settings::Load(table, argv);
  if (settings.ok()) StartLog(*settings);
  const absl::Status status = settings.ok() ? run(*settings) : settings.status();
  LogWriter& log = LogWriter::Get();
  if (!status.ok()) log.WriteLast(fmt::format("{}: {}\n", program, Std(status.message())));
  const int code = status.ok() ? 0 : 1;
  // A writer that is still at work may use spdlog, which an ordinary exit would destroy under it.
  if (!log.Flush()) std::_Exit(code);
  return code;
}

Stop AwaitStopSignal(absl::FunctionRef<void(bool asked)> reload) {
  const sigset_t signals = StopAndReloadSignals();
  const timespec pause{.tv_nsec = 500'000'000};
  while (true) {
    const int received = sigtimedwait(&signals, nullptr, &pause);
    if (received == SIGTERM) return Stop::kDrain;
    if (received == SIGINT) return Stop::kNow;
    reload(received == SIGHUP);
  }
}

bool AwaitUnlessStopped(Duration limit, absl::FunctionRef<bool()> done) {
  const sigset_t signals = StopSignals();
  const timespec pause{.tv_nsec = 5'000'000};
  for (const Time end = Clock::now() + limit; !done() && Clock::now() < end;) {
    if (sigtimedwait(&signals, nullptr, &pause) > 0) return false;
  }
  return true;
}

void RaiseStopSignal() { kill(getpid(), SIGINT); }

}  // namespace belfry
