#include "broker/storage/stored_lockouts.h"

#include <memory>

namespace belfry {

void StoreLockout(Transaction& tx, const v1::Removal& removal) {
  if (removal.has_cut_off()) {
    tx.Query(R"(
        INSERT INTO belfry.cut_offs AS c (user_id, cut_off_at) VALUES ($1, $2)
        ON CONFLICT (user_id) DO UPDATE SET cut_off_at = greatest(c.cut_off_at, $2))",
             removal.cut_off().user(), FromTimestamp(removal.cut_off().moment()));
    return;
  }
  // A gateway closes every socket after a minute without a broker, so an hour is ample.
  tx.Query("DELETE FROM belfry.closed_connections WHERE closed_at < now() - interval '1 hour'");
  tx.Query(R"(
      INSERT INTO belfry.closed_connections AS c (connection, removed) VALUES ($1, $2)
      ON CONFLICT (connection) DO UPDATE SET removed = c.removed OR $2)",
           removal.closed().connection(), removal.closed().removed());
}

void LoadLockouts(Transaction& tx, Lockouts& lockouts) {
  const auto read = [&](const char* sql) { return std::make_shared<Rows>(tx.Query(sql)); };
  tx.AfterCommit([&lockouts, users = read("SELECT user_id, cut_off_at FROM belfry.cut_offs"),
                  closed = read("SELECT connection, removed FROM belfry.closed_connections")] {
    for (const Rows::Row row : *users) lockouts.CutOff(std::string(row.Text(0)), row.Moment(1));
    for (const Rows::Row row : *closed) {
      if (const std::optional<ConnectionId> id = ConnectionId::Parse(row.Text(0))) {
        lockouts.KeepClosed(*id, row.Boolean(1) ? v1::REFUSAL_REMOVED : v1::REFUSAL_UNAVAILABLE);
      }
    }
  });
}

}  // namespace belfry
