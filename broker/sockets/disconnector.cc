#include "broker/sockets/disconnector.h"

#include <fmt/format.h>

#include "broker/access/removal_kinds.h"
#include "broker/auth/stored_lockouts.h"

namespace belfry {
namespace {

// A token's iat is in whole seconds, so one issued just after a cut-off may look older than it. By
// this time, none does. A fast issuer's seconds begin at moments that the broker cannot know.
Time WhenNewTokensWork(const v1::Removal::CutOff& cut_off) {
  const absl::Time moment = FromTimestamp(cut_off.moment());
  return Now::Read().SteadyAt(cut_off.has_last_token_at()
                                  ? moment + absl::Seconds(1)
                                  : absl::FromUnixSeconds(absl::ToUnixSeconds(moment) + 1));
}

}  // namespace

Disconnector::Disconnected Disconnector::CutOffUser(const std::string& user) {
  return LockOut(CutOffRemoval(user, Now::Read().wall, parts_.lockouts.LastPostdated(user)));
}

Disconnector::Disconnected Disconnector::CloseSocket(const std::string& connection, bool removed) {
  return LockOut(CloseRemoval(connection, removed));
}

// Asking the peers closes the sockets quickly and counts them. The log makes it certain.
Disconnector::Disconnected Disconnector::LockOut(v1::Removal removal) {
  const v1::DisconnectResponse response = co_await CloseEverywhere(removal);
  if (parts_.database != nullptr) {
    const absl::StatusOr<StoredLockout> stored = co_await Store(removal);
    if (!stored.ok()) {
      co_return absl::Status(
          stored.status().code(),
          fmt::format("it holds only until the broker restarts, so call again: {}",
                      Std(stored.status().message())));
    }
    const absl::Status applied = co_await Future<absl::Status>::FromCallback(
        &RemovalLog::AwaitApplied, parts_.log, stored->entries);
    if (!applied.ok()) co_return applied;
    removal = stored->removal;
  }
  if (removal.has_cut_off()) {
    const Duration wait = WhenNewTokensWork(removal.cut_off()) - Clock::now();
    co_await Signal::FromCallback(&Scheduler::After, parts_.scheduler, wait);
  }
  co_return response;
}

Future<v1::DisconnectResponse> Disconnector::CloseEverywhere(const v1::Removal& removal) {
  v1::DisconnectResponse response;
  response.set_disconnected(parts_.evictor.Apply(removal, Evictor::Closing::kAll));
  v1::Query query;
  *query.mutable_disconnect() = removal;
  const Peers::Replies others =
      co_await Future<Peers::Replies>::FromCallback(&Peers::AskAll, parts_.peers, query);
  if (others.partial) response.set_partial(true);
  for (const v1::Reply& reply : others.replies) {
    response.set_disconnected(response.disconnected() + reply.disconnected());
    if (reply.code() != 0) response.set_partial(true);
  }
  co_return response;
}

Future<absl::StatusOr<Disconnector::StoredLockout>> Disconnector::Store(
    const v1::Removal& removal) {
  return parts_.database->Transact(TransactionKind::kQuickWrite, [this, removal](Transaction& tx) {
    const v1::Removal stored = StoreLockout(tx, removal);
    tx.AfterCommit(
        [this, stored] { parts_.evictor.Apply(stored, Evictor::Closing::kOlderCredentials); });
    return StoredLockout{stored, parts_.log.Append(tx, stored)};
  });
}

}  // namespace belfry
