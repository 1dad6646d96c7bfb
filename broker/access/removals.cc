#include "broker/access/removals.h"

#include <optional>
#include <utility>

#include "broker/access/removal_kinds.h"

namespace belfry {

Removals::Removals(Permits& permits, RemovalLog& log, SocketHooks sockets)
    : permits_(permits), log_(log), sockets_(std::move(sockets)) {
  const auto apply = [this](const v1::Removal& removal, std::function<void()> applied) {
    if (const std::optional<Fact> change = ChangeOf(removal)) {
      return permits_.Recheck({*change}, std::move(applied));
    }
    sockets_.apply(removal);
    applied();
  };
  const auto set_current = [this](bool current) {
    permits_.SetSuspended(!current);
    sockets_.set_current(current);
  };
  log.SetReader({apply, set_current});
}

Future<absl::Status> Removals::Enforce(const std::vector<v1::Removal>& removals) {
  std::vector<Fact> changes;
  for (const v1::Removal& removal : removals) {
    const std::optional<Fact> change = ChangeOf(removal);
    change ? changes.push_back(*change) : sockets_.apply(removal);
  }
  return RecheckAndAwait(std::move(changes), Future<absl::Status>::FromCallback(
                                                 &RemovalLog::AppendAndAwait, log_, removals));
}

Future<absl::Status> Removals::EnforceLogged(Fact change, LogRange entries) {
  return RecheckAndAwait(
      {change}, Future<absl::Status>::FromCallback(&RemovalLog::AwaitApplied, log_, entries));
}

Future<absl::Status> Removals::RecheckAndAwait(std::vector<Fact> changes,
                                               Future<absl::Status> elsewhere) {
  // With nothing to wait for, this must finish at once. A long batch of evictions then stays inside
  // its turn of the PublishScheduler, which is what makes it yield to other work.
  if (!changes.empty()) co_await Signal::FromCallback(&Permits::Recheck, permits_, changes);
  co_return co_await std::move(elsewhere);
}

}  // namespace belfry
