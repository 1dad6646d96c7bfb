#include "broker/sockets/disconnector.h"

#include <fmt/format.h>

#include "broker/services/queries.h"
#include "broker/access/removals.h"
#include "broker/auth/stored_lockouts.h"

namespace belfry {
namespace {

using OnPersisted = std::function<void(const absl::StatusOr<v1::Removal>&)>;

// Makes a lockout that is in force here outlive the broker, and hold on the others. `done` gets it
// as it is stored.
void Persist(Bus& bus, Storage* storage, const v1::Removal& removal, const OnPersisted& done) {
  if (storage == nullptr) return done(removal);
  const auto store = [&bus, removal](Transaction& tx) {
    const v1::Removal stored = StoreLockout(tx, removal);
    tx.AfterCommit([&bus, stored] { Apply(bus, stored, /*fresh=*/false); });
    return std::pair(stored, bus.replicator.Log(tx, stored));
  };
  storage->removals.Run(TransactionKind::kQuickWrite, store, [&bus, done](const auto& result) {
    if (!result.ok()) {
      return done(
          absl::Status(result.status().code(),
                       fmt::format("it holds only until the broker restarts, so call again: {}",
                                   Std(result.status().message()))));
    }
    bus.replicator.Await(result->second, [stored = result->first, done](const auto& status) {
      status.ok() ? done(stored) : done(status);
    });
  });
}

// A token's iat is in whole seconds, so one issued just after a cut-off may look older than it. By
// this time, none does. A fast issuer's seconds begin at moments that the broker cannot know.
Time WhenNewTokensWork(const v1::Removal::CutOff& cut_off) {
  const absl::Time moment = FromTimestamp(cut_off.moment());
  return Now::Read().SteadyAt(cut_off.has_last_token_at()
                                  ? moment + absl::Seconds(1)
                                  : absl::FromUnixSeconds(absl::ToUnixSeconds(moment) + 1));
}

}  // namespace

// NATS gives the count, and the database the certainty.
void LockOut(Bus& bus, Storage* storage, const v1::Removal& removal, const OnDisconnected& done) {
  v1::Query query;
  *query.mutable_disconnect() = removal;
  AskEverywhere(bus, query, [&bus, storage, removal, done](const auto& reply, bool partial) {
    v1::DisconnectResponse response;
    response.set_disconnected(reply.ok() ? reply->disconnected() : 0);
    if (partial) response.set_partial(true);
    Persist(bus, storage, removal, [&bus, response, done](const auto& stored) {
      if (!stored.ok()) return done(stored.status());
      if (!stored->has_cut_off()) return done(response);
      bus.clock.After(WhenNewTokensWork(stored->cut_off()) - Clock::now(),
                      std::bind_front(done, response));
    });
  });
}

void CutOffUser(Bus& bus, Storage* storage, const std::string& user, const OnDisconnected& done) {
  LockOut(bus, storage, CutOffRemoval(user, Now::Read().wall, bus.lockouts.LastPostdated(user)),
          done);
}

}  // namespace belfry
