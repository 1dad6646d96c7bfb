#include "common/process.h"

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <unistd.h>
#include <csignal>

#include "absl/synchronization/mutex.h"

namespace belfry {
namespace {

sigset_t StopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  return signals;
}

void Prepare() {
  // Debian's abseil has the detector on in release builds, and it aborts inside gRPC.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  // Threads inherit the mask, so only AwaitStopSignal sees these.
  const sigset_t signals = StopSignals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  RaiseFileLimit();
  spdlog::set_default_logger(spdlog::stderr_logger_mt("belfry"));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l %v", spdlog::pattern_time_type::utc);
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
  const absl::Status status = settings.ok() ? run(*settings) : settings.status();
  if (!status.ok()) fmt::print(stderr, "{}: {}\n", program, Std(status.message()));
  return status.ok() ? 0 : 1;
}

void AwaitStopSignal() {
  const sigset_t signals = StopSignals();
  int received = 0;
  sigwait(&signals, &received);
  spdlog::info("stopping");
}

void RaiseStopSignal() { kill(getpid(), SIGTERM); }

void RaiseFileLimit() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

}  // namespace belfry
