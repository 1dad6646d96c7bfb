#include "broker/access/removals.h"

#include <optional>
#include <utility>

#include "broker/access/removal_kinds.h"

namespace belfry {

Removals::Removals(Permits& permits, RemovalLog& log, ApplyToSockets apply_to_sockets)
    : permits_(permits), log_(log), apply_to_sockets_(std::move(apply_to_sockets)) {
  const auto apply = [this](const v1::Removal& removal, std::function<void()> applied) {
    if (const std::optional<Fact> change = ChangeOf(removal)) {
      return permits_.Recheck({*change}, std::move(applied));
    }
    apply_to_sockets_(removal);
    applied();
  };
  log.SetReader(
      {.apply = apply, .set_current = [this](bool current) { permits_.SetSuspended(!current); }});
}

// `removals` is not read after the first wait, so the caller need not keep it.
Future<absl::Status> Removals::Enforce(const std::vector<v1::Removal>& removals) {
  std::vector<Fact> changes;
  for (const v1::Removal& removal : removals) {
    const std::optional<Fact> change = ChangeOf(removal);
    change ? changes.push_back(*change) : apply_to_sockets_(removal);
  }
  Signal here = Signal::FromCallback(&Permits::Recheck, permits_, changes);
  auto elsewhere = Future<absl::Status>::FromCallback(&RemovalLog::AppendAndAwait, log_, removals);
  co_await std::move(here);
  co_return co_await std::move(elsewhere);
}

Future<absl::Status> Removals::EnforceLogged(Fact change, LogRange entries) {
  Signal here = Signal::FromCallback(&Permits::Recheck, permits_, std::vector{change});
  auto elsewhere = Future<absl::Status>::FromCallback(&RemovalLog::AwaitApplied, log_, entries);
  co_await std::move(here);
  co_return co_await std::move(elsewhere);
}

}  // namespace belfry
