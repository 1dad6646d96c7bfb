#include "broker/sockets/disconnector.h"

#include <fmt/format.h>
#include <functional>
#include <utility>

#include "broker/access/removal_kinds.h"
#include "broker/auth/stored_lockouts.h"

namespace belfry {
namespace {

// A token's iat is in whole seconds, so one issued just after a cut-off may look older than it. By
// this time, none does. A fast issuer's seconds begin at moments that the broker cannot know.
Time WhenNewTokensWork(const CutOff& cut_off) {
  const absl::Time moment = FromTimestamp(cut_off.moment());
  return Now::Read().SteadyAt(cut_off.has_last_token_at()
                                  ? moment + absl::Seconds(1)
                                  : absl::FromUnixSeconds(absl::ToUnixSeconds(moment) + 1));
}

}  // namespace

Disconnector::Disconnector(const Parts& parts) : parts_(parts) {
  if (parts.database != nullptr) {
    commits_.emplace(*parts.database, std::bind_front(&Disconnector::Commit, this));
  }
}

Disconnector::Disconnected Disconnector::CutOffUser(const std::string& user,
                                                    const std::string& session) {
  v1::Removal removal = NewCutOff(user);
  removal.mutable_cut_off()->set_session(session);
  return LockOut(std::move(removal));
}

Disconnector::Disconnected Disconnector::CutOffTenant(const std::string& user,
                                                      const std::string& tenant) {
  v1::Removal removal = NewCutOff(user);
  removal.mutable_cut_off()->set_tenant(tenant);
  return LockOut(std::move(removal));
}

Disconnector::Disconnected Disconnector::CloseSocket(const std::string& connection, bool removed) {
  return LockOut(CloseRemoval(connection, removed));
}

v1::Removal Disconnector::NewCutOff(const std::string& user) const {
  v1::Removal removal;
  CutOff& cut_off = *removal.mutable_cut_off();
  cut_off.set_user(user);
  *cut_off.mutable_moment() = ToTimestamp(Now::Read().wall);
  ExtendToTokens(cut_off, parts_.postdated.Latest(user));
  return removal;
}

// Asking the peers closes the sockets quickly and counts them. The log makes it certain.
Disconnector::Disconnected Disconnector::LockOut(v1::Removal removal) {
  v1::Reply own;
  *own.mutable_disconnected() = parts_.evictor.Apply(removal, Evictor::Closing::kAll);
  v1::Query query;
  *query.mutable_disconnect() = removal;
  Peers::Replies all =
      co_await Future<Peers::Replies>::FromCallback(&Peers::AskAll, parts_.peers, query);
  all.replies.push_back(std::move(own));
  v1::DisconnectResponse response;
  if (all.partial) response.set_partial(true);
  // A new sign-in with a session of its own need not look newer than a logout, so a logout waits
  // only where it is seen that the application has sockets without one.
  bool wait = removal.has_cut_off() && removal.cut_off().session().empty();
  for (const v1::Reply& reply : all.replies) {
    response.set_disconnected(response.disconnected() + reply.disconnected().sockets());
    if (reply.code() != 0) response.set_partial(true);
    wait |= removal.has_cut_off() && reply.disconnected().without_session();
  }

  const absl::StatusOr<v1::Removal> stored = co_await StoreAndSpread(std::move(removal));
  if (!stored.ok()) co_return stored.status();
  if (wait) {
    const Duration delay = WhenNewTokensWork(stored->cut_off()) - Clock::now();
    co_await Signal::FromCallback(&Scheduler::After, parts_.scheduler, delay);
  }
  co_return response;
}

Future<absl::StatusOr<v1::Removal>> Disconnector::StoreAndSpread(v1::Removal removal) {
  using Stored = Future<absl::StatusOr<v1::Removal>>;
  if (!commits_) return Stored::Ready(std::move(removal));
  return Stored::FromCallback([&](const auto& done) {
    const auto on_commit = [this, done](const absl::StatusOr<Committed>& committed, size_t place) {
      if (!committed.ok()) {
        return done(
            absl::Status(committed.status().code(),
                         fmt::format("it holds for now, and is not stored, so call again: {}",
                                     Std(committed.status().message()))));
      }
      parts_.log.AwaitApplied(committed->entries, [done, stored = committed->removals[place]](
                                                      const absl::Status& applied) {
        applied.ok() ? done(stored) : done(applied);
      });
    };
    commits_->Submit(std::move(removal), on_commit);
  });
}

Disconnector::Committed Disconnector::Commit(Transaction& tx,
                                             const std::vector<v1::Removal>& removals) {
  const std::vector<v1::Removal> stored = StoreLockouts(tx, removals);
  tx.AfterCommit([this, stored] {
    for (const v1::Removal& removal : stored) {
      parts_.evictor.Apply(removal, Evictor::Closing::kOlderCredentials);
    }
  });
  return {stored, parts_.log.Append(tx, stored)};
}

}  // namespace belfry
