#include "broker/inbox/insert.h"

#include <algorithm>
#include <compare>
#include <utility>

#include "absl/container/btree_set.h"
#include "broker/access/field_reader.h"
#include "broker/inbox/notification_id.h"

namespace belfry {
namespace {

// Keeps each statement short, however large a group is.
constexpr size_t kRowsPerStatement = 10'000;

// A notification that is about to be stored for one user.
struct NewRow {
  std::string_view user;
  uint32_t draft;

  friend auto operator<=>(const NewRow&, const NewRow&) = default;
};

template <typename Value>
void ForEachPart(const std::vector<Value>& values, auto handle) {
  for (size_t first = 0; first < values.size(); first += kRowsPerStatement) {
    handle(std::span(values).subspan(first, std::min(kRowsPerStatement, values.size() - first)));
  }
}

// Sorted, without repeats. The members' names are views into `members`.
std::vector<NewRow> ListNewRows(Transaction& tx, std::span<const NotificationDraft> drafts,
                                Rows& members) {
  std::vector<NewRow> rows;
  const auto add = [&](std::string_view user, uint32_t index) {
    if (user != drafts[index].exclude_user) rows.push_back({user, index});
  };
  std::vector<uint32_t> indexes;
  std::vector<std::string_view> groups;
  for (uint32_t index = 0; index < drafts.size(); ++index) {
    for (const std::string& user : drafts[index].users) add(user, index);
    groups.insert(groups.end(), drafts[index].groups.begin(), drafts[index].groups.end());
    indexes.resize(groups.size(), index);
  }
  if (!groups.empty()) {
    members = tx.Query(R"(
        WITH RECURSIVE groups(draft, subject) AS (
          SELECT draft, subject COLLATE "C" FROM unnest($1::int[], $2::text[]) AS _(draft, subject)
          UNION SELECT draft, m.member FROM groups, LATERAL (
            SELECT member FROM belfry.members
            WHERE member_of = subject AND member < 'group;' OFFSET 0) m)
        SELECT draft, m.member FROM groups, LATERAL (
          SELECT member FROM belfry.members WHERE member_of = subject AND member > 'user:' OFFSET 0) m)",
                       indexes, groups);
  }
  for (const Rows::Row row : members) add(row.Text(1).substr(kUserPrefix.size()), row.Integer(0));
  std::ranges::sort(rows);
  rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
  return rows;
}

// Drops the rows whose user has had their key, also from an earlier one of them.
void DropRepeats(Transaction& tx, std::span<const NotificationDraft> drafts,
                 std::vector<NewRow>& rows) {
  using KeyUse = std::pair<std::string_view, std::string_view>;
  const auto key_of = [&](const NewRow& new_row) {
    return KeyUse(new_row.user, drafts[new_row.draft].idempotency_key);
  };
  absl::btree_set<KeyUse> fresh;
  for (const NewRow& new_row : rows) {
    if (!key_of(new_row).second.empty()) fresh.insert(key_of(new_row));
  }
  ForEachPart(std::vector(fresh.begin(), fresh.end()), [&](std::span<const KeyUse> uses) {
    std::vector<std::string_view> users;
    std::vector<std::string_view> keys;
    for (const auto& [user, key] : uses) {
      users.push_back(user);
      keys.push_back(key);
    }
    const Rows repeats = tx.Query(R"(
        WITH claimed AS (
          INSERT INTO belfry.idempotency_keys AS k (user_id, key, used_at)
          SELECT *, now() FROM unnest($1::text[], $2::text[])
          ON CONFLICT (user_id, key) DO UPDATE SET used_at = now()
          WHERE k.used_at < now() - interval '24 hours'
          RETURNING user_id, key)
        SELECT * FROM unnest($1::text[], $2::text[]) EXCEPT SELECT * FROM claimed)",
                                  users, keys);
    for (const Rows::Row row : repeats) fresh.erase({row.Text(0), row.Text(1)});
  });
  std::vector<NewRow> kept;
  for (const NewRow& new_row : rows) {
    const KeyUse use = key_of(new_row);
    if (use.second.empty() || fresh.erase(use) > 0) kept.push_back(new_row);
  }
  rows = std::move(kept);
}

// Locks the users' inboxes, counts the rows as unread, and returns the time of each. A time taken
// when the transaction began could commit behind a cursor that a reader already has.
std::vector<absl::Time> Reserve(Transaction& tx, std::span<const NewRow> rows) {
  std::vector<std::string_view> users;
  std::vector<int64_t> counts;
  for (const NewRow& new_row : rows) {
    if (users.empty() || users.back() != new_row.user) {
      users.push_back(new_row.user);
      counts.push_back(0);
    }
    ++counts.back();
  }
  const Rows reserved = tx.Query(R"(
      INSERT INTO belfry.inboxes AS i (user_id, unread, last_created_at)
      SELECT user_id, added, clock_timestamp() + (added - 1) * interval '1 microsecond'
      FROM unnest($1::text[], $2::bigint[]) AS _(user_id, added)
      ON CONFLICT (user_id) DO UPDATE SET
        unread = i.unread + excluded.unread,
        last_created_at = greatest(clock_timestamp(), i.last_created_at + interval '1 microsecond')
          + (excluded.unread - 1) * interval '1 microsecond'
      RETURNING user_id, last_created_at)",
                                 users, counts);
  absl::flat_hash_map<std::string_view, absl::Time, StringHash> last;
  for (const Rows::Row row : reserved) last.emplace(row.Text(0), row.Moment(1));
  std::vector<absl::Time> times;
  for (size_t i = 0; i < users.size(); ++i) {
    for (int64_t left = counts[i]; left > 0; --left) {
      times.push_back(last[users[i]] - absl::Microseconds(left - 1));
    }
  }
  return times;
}

void Insert(Transaction& tx, std::span<const NotificationDraft> drafts,
            std::span<const NewRow> rows) {
  thread_local absl::BitGen random;
  const std::vector<absl::Time> times = Reserve(tx, rows);
  std::vector<std::string> ids;
  std::vector<std::string_view> users;
  // A payload travels once, however many rows have it.
  absl::flat_hash_map<uint32_t, size_t> places;
  std::vector<size_t> place_of_row;
  std::vector<std::string_view> kinds;
  std::vector<std::string_view> payloads;
  for (size_t i = 0; i < rows.size(); ++i) {
    const auto [user, index] = rows[i];
    const auto [place, first] = places.try_emplace(index, places.size() + 1);
    if (first) {
      kinds.emplace_back(drafts[index].kind);
      payloads.emplace_back(drafts[index].payload);
    }
    ids.push_back(NewNotificationId(times[i], random));
    users.push_back(user);
    place_of_row.push_back(place->second);
  }
  tx.Query(R"(
      INSERT INTO belfry.notifications (id, created_at, user_id, kind, payload)
      SELECT id, created_at, user_id, kind, payload
      FROM unnest($1::uuid[], $2::timestamptz[], $3::text[], $4::bigint[])
        AS new_rows(id, created_at, user_id, place)
      JOIN unnest($5::text[], $6::text[]) WITH ORDINALITY AS bodies(kind, payload, place)
        USING (place))",
           ids, times, users, place_of_row, kinds, payloads);
}

}  // namespace

InsertedNotifications InsertNotifications(Transaction& tx,
                                          std::span<const NotificationDraft> drafts) {
  Rows members;
  std::vector<NewRow> rows = ListNewRows(tx, drafts, members);
  DropRepeats(tx, drafts, rows);
  ForEachPart(rows, [&](auto part) { Insert(tx, drafts, part); });

  InsertedNotifications inserted{std::vector<uint32_t>(drafts.size())};
  inserted.recipients.reserve(rows.size());
  for (const auto [user, index] : rows) {
    ++inserted.rows_by_draft[index];
    inserted.recipients.emplace_back(user);
  }
  return inserted;
}

void EraseIdempotencyKeys(Transaction& tx, const std::string& user) {
  tx.Query("DELETE FROM belfry.idempotency_keys WHERE user_id = $1", user);
}

}  // namespace belfry
