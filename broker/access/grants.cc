#include "broker/access/grants.h"

#include <fmt/format.h>

#include "broker/access/field_reader.h"
#include "common/base/json.h"

namespace belfry {
namespace {

// Also keeps the resource from being deleted until the transaction ends.
Resource Require(Transaction& tx, std::string_view field, const std::string& resource) {
  const Rows rows = tx.Query(R"(
      SELECT name, path, navigate_folder_id FROM belfry.resources
      WHERE resource = $1 FOR KEY SHARE)",
                             resource);
  if (rows.empty()) {
    tx.Fail(absl::NotFoundError(
        fmt::format("{}: {} does not exist; PutResource creates it", field, Quoted(resource))));
  }
  return {.resource = resource,
          .name = std::string(rows.front().Text(0)),
          .path = std::string(rows.front().Text(1)),
          .navigate_folder_id = std::string(rows.front().Text(2))};
}

// Two changes that each pass could form a cycle together, so they take turns.
void RefuseCycle(Transaction& tx, std::string_view field, const char* finds_cycle,
                 const std::string& lower, const std::string& upper) {
  tx.Query("SELECT pg_advisory_xact_lock(hashtext('belfry'), hashtext($1))", field);
  if (lower == upper || !tx.Query(finds_cycle, lower, upper).empty()) {
    tx.Fail(absl::FailedPreconditionError(fmt::format("{}: putting {} in {} would make a cycle",
                                                      field, Quoted(lower), Quoted(upper))));
  }
}

// The two statements take a name and a limit. They count the longest chain that goes up from the
// name, and down from it, as far as the limit.
struct ChainQueries {
  const char* up;
  const char* down;
};

constexpr ChainQueries kResourceChains{R"(
    WITH RECURSIVE chain(resource, length) AS (
      SELECT $1::text COLLATE "C", 1
      UNION ALL SELECT r.parent, length + 1 FROM chain, LATERAL (
        SELECT parent FROM belfry.resources WHERE resource = chain.resource OFFSET 0) r
      WHERE r.parent IS NOT NULL AND length < $2)
    SELECT max(length) FROM chain)",
                                       R"(
    WITH RECURSIVE chain(resource, length) AS (
      SELECT $1::text COLLATE "C", 1
      UNION ALL SELECT r.resource, length + 1 FROM chain, LATERAL (
        SELECT resource FROM belfry.resources WHERE parent = chain.resource OFFSET 0) r
      WHERE length < $2)
    SELECT max(length) FROM chain)"};

constexpr ChainQueries kGroupChains{R"(
    WITH RECURSIVE chain(subject, length) AS (
      SELECT $1::text COLLATE "C", 1
      UNION SELECT m.member_of, length + 1 FROM chain, LATERAL (
        SELECT member_of FROM belfry.members WHERE member = subject OFFSET 0) m
      WHERE length < $2)
    SELECT max(length) FROM chain)",
                                    R"(
    WITH RECURSIVE chain(subject, length) AS (
      SELECT $1::text COLLATE "C", 1
      UNION SELECT m.member, length + 1 FROM chain, LATERAL (
        SELECT member FROM belfry.members WHERE member_of = subject AND member < 'group;' OFFSET 0) m
      WHERE length < $2)
    SELECT max(length) FROM chain)"};

int64_t Length(Transaction& tx, const char* chain, std::string_view name,
               int limit = kMaxDepth + 1) {
  return tx.Query(chain, name, limit).front().Integer(0);
}

void RefuseDepth(Transaction& tx, std::string_view field, int64_t length, const std::string& lower,
                 const std::string& upper) {
  if (length <= kMaxDepth) return;
  tx.Fail(absl::FailedPreconditionError(
      fmt::format("{}: putting {} in {} would make a chain more than {} deep", field, Quoted(lower),
                  Quoted(upper), kMaxDepth)));
}

}  // namespace

Edit PutResource(Transaction& tx, const Resource& resource) {
  constexpr const char* kIsAncestor = R"(
      WITH RECURSIVE above(resource) AS (
        SELECT $2::text COLLATE "C"
        UNION SELECT (SELECT parent FROM belfry.resources r WHERE r.resource = above.resource)
        FROM above)
      SELECT FROM above WHERE resource = $1)";
  const auto upsert = [&](bool may_move) {
    return tx.Query(R"(
        INSERT INTO belfry.resources AS r (resource, parent, owner, name, path, navigate_folder_id)
        VALUES ($1, $2, $3, $4, $5, $6)
        ON CONFLICT (resource) DO UPDATE
        SET parent = $2, owner = $3, name = $4, path = $5, navigate_folder_id = $6
        WHERE $7 OR $2 IS NULL OR r.parent = $2
        RETURNING xmax = 0 AS inserted)",
                    resource.resource, NullIfEmpty(resource.parent), NullIfEmpty(resource.owner),
                    NullIfEmpty(resource.name), NullIfEmpty(resource.path),
                    NullIfEmpty(resource.navigate_folder_id), may_move);
  };
  const bool own_parent = resource.parent == resource.resource;
  if (!resource.parent.empty() && !own_parent) Require(tx, "parent", resource.parent);
  Rows written = own_parent ? Rows() : upsert(/*may_move=*/false);
  if (written.empty()) {
    RefuseCycle(tx, "parent", kIsAncestor, resource.resource, resource.parent);
    // Only a move down can lengthen a chain, and only then is the subtree worth walking.
    constexpr int kAnyDepth = 100'000;
    const int64_t above = Length(tx, kResourceChains.up, resource.parent, kAnyDepth);
    if (above >= Length(tx, kResourceChains.up, resource.resource, kAnyDepth)) {
      RefuseDepth(tx, "parent", above + Length(tx, kResourceChains.down, resource.resource),
                  resource.resource, resource.parent);
    }
    written = upsert(/*may_move=*/true);
  } else if (written.front().Boolean(0) && !resource.parent.empty()) {
    RefuseDepth(tx, "parent", Length(tx, kResourceChains.up, resource.resource), resource.resource,
                resource.parent);
  }
  return {Fact::Resource(resource.resource, resource.parent, resource.owner),
          written.front().Boolean(0)};
}

Edit DeleteResource(Transaction& tx, const std::string& resource) {
  // The foreign keys take the descendants and the grants.
  tx.Query("DELETE FROM belfry.resources WHERE resource = $1", resource);
  return {Fact::Resource(resource).Gone()};
}

Granted PutGrant(Transaction& tx, const Grant& grant) {
  Granted granted{{Fact::Grant(grant.resource, grant.subject).Gone()},
                  Require(tx, "resource", grant.resource)};
  const Rows written = tx.Query(R"(
      INSERT INTO belfry.grants AS g (resource, subject, role, can_write, granter, expires_at)
      VALUES ($1, $2, $3, $4, $5, $6)
      ON CONFLICT (resource, subject) DO UPDATE
      SET role = $3, can_write = $4, granter = $5, expires_at = $6
      WHERE (g.role, g.can_write, g.expires_at) IS DISTINCT FROM ($3, $4, $6)
      RETURNING xmax = 0 AS inserted)",
                                grant.resource, grant.subject, grant.role, grant.can_write,
                                NullIfEmpty(grant.granter), grant.expires_at);
  granted.is_new = !written.empty();
  granted.edit.additive = written.front().Boolean(0);
  if (!granted.is_new) {
    tx.Query(R"(
        UPDATE belfry.grants SET granter = $3
        WHERE resource = $1 AND subject = $2 AND granter IS DISTINCT FROM $3)",
             grant.resource, grant.subject, NullIfEmpty(grant.granter));
  }
  tx.Query("UPDATE belfry.resources SET shared = true WHERE resource = $1 AND NOT shared",
           grant.resource);
  return granted;
}

Edit DeleteGrant(Transaction& tx, const std::string& resource, const std::string& subject) {
  tx.Query("DELETE FROM belfry.grants WHERE resource = $1 AND subject = $2", resource, subject);
  return {Fact::Grant(resource, subject).Gone()};
}

Edit AddMember(Transaction& tx, const std::string& group, const std::string& member) {
  constexpr const char* kContains = R"(
      WITH RECURSIVE above(subject) AS (
        SELECT $2::text COLLATE "C"
        UNION SELECT m.member_of FROM above,
          LATERAL (SELECT member_of FROM belfry.members WHERE member = subject OFFSET 0) m)
      SELECT FROM above WHERE subject = $1)";
  const bool nests = member.starts_with(kGroupPrefix);
  if (nests) RefuseCycle(tx, "member", kContains, member, group);
  const Rows added = tx.Query(
      "INSERT INTO belfry.members (member_of, member) VALUES ($1, $2) ON CONFLICT DO NOTHING",
      group, member);
  if (nests && added.affected() > 0) {
    RefuseDepth(tx, "member",
                Length(tx, kGroupChains.up, group) + Length(tx, kGroupChains.down, member), member,
                group);
  }
  return {Fact::Member(group, member), /*additive=*/true};
}

Edit RemoveMember(Transaction& tx, const std::string& group, const std::string& member) {
  tx.Query("DELETE FROM belfry.members WHERE member_of = $1 AND member = $2", group, member);
  return {Fact::Member(group, member).Gone()};
}

Edit EraseAccess(Transaction& tx, const std::string& user) {
  tx.Query("DELETE FROM belfry.grants WHERE subject = $1", UserSubject(user));
  tx.Query("DELETE FROM belfry.members WHERE member = $1", UserSubject(user));
  tx.Query("UPDATE belfry.resources SET owner = NULL WHERE owner = $1", user);
  tx.Query("UPDATE belfry.grants SET granter = NULL WHERE granter = $1", user);
  return {Fact::Scope(user, {}).Gone()};
}

}  // namespace belfry
