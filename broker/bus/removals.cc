#include "broker/bus/removals.h"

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

v1::Removal CutOffRemoval(const std::string& user, absl::Time moment) {
  v1::Removal removal;
  removal.mutable_cut_off()->set_user(user);
  *removal.mutable_cut_off()->mutable_moment() = ToTimestamp(moment);
  return removal;
}

v1::Removal CloseRemoval(const std::string& connection, bool removed) {
  v1::Removal removal;
  removal.mutable_closed()->set_connection(connection);
  removal.mutable_closed()->set_removed(removed);
  return removal;
}

uint32_t Apply(Bus& bus, const v1::Removal& removal, bool fresh) {
  switch (removal.kind_case()) {
    case v1::Removal::kChanged:
      bus.permits.Recheck({{removal.changed().key(), removal.changed().version()}});
      break;
    case v1::Removal::kEvicted:
      bus.evictor.Obey(removal.evicted());
      break;
    case v1::Removal::kCutOff:
      return bus.hub.DisconnectUser(removal.cut_off().user(),
                                    FromTimestamp(removal.cut_off().moment()), fresh);
    case v1::Removal::kClosed:
      if (const auto id = ConnectionId::Parse(removal.closed().connection())) {
        return bus.hub.Disconnect(
            *id, removal.closed().removed() ? v1::REFUSAL_REMOVED : v1::REFUSAL_UNAVAILABLE);
      }
      break;
    case v1::Removal::KIND_NOT_SET:
      break;
  }
  return 0;
}

void AwaitRemovals(Bus& bus, const std::vector<v1::Removal>& removals, Replicator::Done done) {
  bus.replicator.Spread(removals, [&bus, done = std::move(done)](const absl::Status& status) {
    bus.permits.Recheck({}, std::bind_front(done, status));
  });
}

}  // namespace belfry
