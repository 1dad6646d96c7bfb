#include "broker/access/removals.h"

namespace belfry {

v1::Removal RemovalOf(Fact change) {
  v1::Removal removal;
  removal.mutable_changed()->set_key(change.key);
  removal.mutable_changed()->set_version(change.version);
  return removal;
}

v1::Removal RemovalOf(const Draft& draft) {
  v1::Removal removal;
  v1::Removal::Evicted& evicted = *removal.mutable_evicted();
  for (const Topic& topic : draft.topics) {
    if (topic.kind == TopicKind::kAuthz) evicted.add_users(std::string(topic.subject()));
  }
  for (const Topic& topic : draft.affected) evicted.add_topics(topic.name);
  return removal;
}

v1::Removal CutOffRemoval(const std::string& user, absl::Time moment, absl::Time last_token_at) {
  v1::Removal removal;
  removal.mutable_cut_off()->set_user(user);
  *removal.mutable_cut_off()->mutable_moment() = ToTimestamp(moment);
  if (last_token_at >= moment) {
    *removal.mutable_cut_off()->mutable_last_token_at() = ToTimestamp(last_token_at);
  }
  return removal;
}

v1::Removal CloseRemoval(const std::string& connection, bool removed) {
  v1::Removal removal;
  removal.mutable_closed()->set_connection(connection);
  removal.mutable_closed()->set_removed(removed);
  return removal;
}

std::optional<Fact> ChangeOf(const v1::Removal& removal) {
  if (removal.has_changed()) return Fact{removal.changed().key(), removal.changed().version()};
  if (removal.kind_case() == v1::Removal::KIND_NOT_SET) return Fact::Scope({}, {}).Gone();
  return std::nullopt;
}

uint32_t Apply(Bus& bus, const v1::Removal& removal, bool fresh) {
  if (const std::optional<Fact> change = ChangeOf(removal)) bus.permits.Recheck({*change});
  switch (removal.kind_case()) {
    case v1::Removal::kEvicted:
      bus.evictor.Obey(removal.evicted());
      break;
    case v1::Removal::kCutOff:
      return bus.hub.DisconnectUser(removal.cut_off(), fresh);
    case v1::Removal::kClosed:
      if (const auto id = ConnectionId::Parse(removal.closed().connection())) {
        return bus.hub.Disconnect(
            *id, removal.closed().removed() ? v1::REFUSAL_REMOVED : v1::REFUSAL_UNAVAILABLE);
      }
      break;
    case v1::Removal::kChanged:
    case v1::Removal::KIND_NOT_SET:
      break;
  }
  return 0;
}

void RecheckEverywhere(Bus& bus, std::vector<Fact> changes,
                       const std::function<void(Replicator::Done)>& spread, Replicator::Done done) {
  struct Both {
    Replicator::Done done;
    absl::Status status;
    int open = 2;
  };
  const auto finish =
      [both = std::make_shared<Both>(Both{std::move(done)})](const absl::Status& status) {
        both->status.Update(status);
        if (--both->open == 0) both->done(both->status);
      };
  bus.permits.Recheck(std::move(changes), std::bind_front(finish, absl::OkStatus()));
  spread(finish);
}

void AwaitRemovals(Bus& bus, const std::vector<v1::Removal>& removals, Replicator::Done done) {
  std::vector<Fact> changes;
  for (const v1::Removal& removal : removals) {
    if (const std::optional<Fact> change = ChangeOf(removal)) changes.push_back(*change);
  }
  RecheckEverywhere(
      bus, std::move(changes), [&](const auto& finish) { bus.replicator.Spread(removals, finish); },
      std::move(done));
}

}  // namespace belfry
