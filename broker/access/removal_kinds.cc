#include "broker/access/removal_kinds.h"

namespace belfry {

v1::Removal ChangeRemoval(Fact change) {
  v1::Removal removal;
  removal.mutable_changed()->set_key(change.key);
  removal.mutable_changed()->set_version(change.version);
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
