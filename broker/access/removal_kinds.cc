#include "broker/access/removal_kinds.h"

#include "common/base/clock.h"

namespace belfry {

v1::Removal ChangeRemoval(Fact change) {
  v1::Removal removal;
  removal.mutable_changed()->set_key(change.key);
  removal.mutable_changed()->set_version(change.version);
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

}  // namespace belfry
