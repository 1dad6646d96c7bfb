#include "broker/storage/disconnect.h"

#include <fmt/format.h>

#include "broker/bus/queries.h"
#include "broker/bus/removals.h"
#include "broker/storage/stored_lockouts.h"

namespace belfry {
namespace {

// Makes a lockout that is in force here outlive the broker, and hold on the others.
void Persist(Bus& bus, Storage* storage, const v1::Removal& removal, const Replicator::Done& done) {
  if (storage == nullptr) return done(absl::OkStatus());
  storage->removals.Run(
      TransactionKind::kQuickWrite,
      [&bus, storage, removal](Transaction& tx) {
        StoreLockout(tx, removal);
        storage->lease.Confirm(tx);
        bus.replicator.Log(tx, removal);
      },
      [&bus, done](const absl::Status& status) {
        if (status.ok()) return bus.replicator.Spread({}, done);
        done(absl::Status(status.code(),
                          fmt::format("it holds only until the broker restarts, so call again: {}",
                                      Std(status.message()))));
      });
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
    Persist(bus, storage, removal, [response, done](const absl::Status& status) {
      status.ok() ? done(response) : done(status);
    });
  });
}

void CutOffUser(Bus& bus, Storage* storage, const std::string& user, const OnDisconnected& done) {
  const Now now = Now::Read();
  // A token's iat is in whole seconds, so one issued later in this second looks older than the
  // call. Answering in the next second means that any token issued after the answer works.
  const Time next_second = now.SteadyAt(absl::FromUnixSeconds(absl::ToUnixSeconds(now.wall) + 1));
  LockOut(bus, storage, CutOffRemoval(user, now.wall),
          [&bus, next_second, done](const auto& closed) {
            if (!closed.ok()) return done(closed);
            bus.clock.After(next_second - Clock::now(), std::bind_front(done, closed));
          });
}

}  // namespace belfry
