#include "broker/auth/stored_lockouts.h"

#include <optional>

#include "broker/access/removal_kinds.h"

namespace belfry {

v1::Removal StoreLockout(Transaction& tx, const v1::Removal& removal) {
  if (removal.has_cut_off()) {
    const v1::Removal::CutOff& cut_off = removal.cut_off();
    const absl::Time moment = FromTimestamp(cut_off.moment());
    const Rows stored = tx.Query(R"(
        INSERT INTO belfry.cut_offs AS c (user_id, cut_off_at, last_token_at)
        VALUES ($1, $2, greatest($3::timestamptz,
                                 (SELECT issued_at FROM belfry.postdated_tokens WHERE user_id = $1)))
        ON CONFLICT (user_id) DO UPDATE SET cut_off_at = greatest(c.cut_off_at, $2),
          last_token_at = greatest(c.last_token_at, excluded.last_token_at)
        RETURNING last_token_at)",
                                 cut_off.user(), moment, FromTimestamp(cut_off.last_token_at()));
    return CutOffRemoval(cut_off.user(), moment, stored.front().Moment(0, absl::InfinitePast()));
  }
  // A gateway closes every socket after a minute without a broker, so an hour is ample.
  tx.Query("DELETE FROM belfry.closed_connections WHERE closed_at < now() - interval '1 hour'");
  tx.Query(R"(
      INSERT INTO belfry.closed_connections AS c (connection, removed) VALUES ($1, $2)
      ON CONFLICT (connection) DO UPDATE SET removed = c.removed OR $2)",
           removal.closed().connection(), removal.closed().removed());
  return removal;
}

StoredLockouts::StoredLockouts(Transaction& tx)
    : cut_offs_(tx.Query("SELECT user_id, cut_off_at, last_token_at FROM belfry.cut_offs")),
      closed_(tx.Query("SELECT connection, removed FROM belfry.closed_connections")) {}

void StoredLockouts::CopyTo(Lockouts& lockouts) const {
  for (const Rows::Row row : cut_offs_) {
    const std::string user(row.Text(0));
    lockouts.CutOff(
        CutOffRemoval(user, row.Moment(1), row.Moment(2, absl::InfinitePast())).cut_off());
  }
  for (const Rows::Row row : closed_) {
    if (const std::optional<ConnectionId> id = ConnectionId::Parse(row.Text(0))) {
      lockouts.KeepClosed(*id, row.Boolean(1) ? v1::REFUSAL_REMOVED : v1::REFUSAL_UNAVAILABLE);
    }
  }
}

}  // namespace belfry
