#include "broker/access/authorizers/built_in_authorizer.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "broker/access/field_reader.h"
#include "broker/access/grants.h"
#include "common/base/text.h"

namespace belfry {
namespace {

template <typename Value>
using ViewMap = absl::flat_hash_map<std::string_view, Value, StringHash>;

// The stored facts that bear on a batch of questions, each read once. OFFSET 0 keeps a subquery as
// one index lookup a row, whatever the planner believes about the tables.
//
// Unless the questions are slow ones, chains are followed only as far as kMaxDepth allows. A
// question that needs more is handed back, so that it does not hold up the rest.
class AccessGraph {
 public:
  AccessGraph(Transaction& tx, const std::vector<Question>& questions) : questions_(questions) {
    for (const Question& question : questions) subjects_.push_back(UserSubject(question.user));
    ReadResources(tx);
    ReadGroups(tx);
    ReadGrants(tx);
  }

  Permission Answer(size_t index) {
    const std::vector<const Node*> chain = Chain(questions_[index].resource);
    const ViewMap<std::string_view>& reach = Reach(subjects_[index]);
    const auto unexplored = [&](std::string_view group) { return reach.contains(group); };
    if (!slow() &&
        (chain.size() > kMaxDepth || std::ranges::any_of(too_high_groups_, unexplored))) {
      return {.needs_slow_check = true};
    }
    // For each right, the path that lasts longest. Of equals, the nearest.
    Path read;
    Path write;
    const auto consider = [&](const Path& path, bool can_write) {
      if (path.until > read.until) read = path;
      if (can_write && path.until > write.until) write = path;
    };
    for (size_t height = 1; height <= chain.size(); ++height) {
      const Node& node = *chain[height - 1];
      if (node.owner == questions_[index].user) consider({absl::InfiniteFuture(), height}, true);
      for (const auto& [subject, can_write, until] : node.grants) {
        if (reach.contains(subject)) consider({until, height, subject}, can_write);
      }
    }
    Permission permission{read.until, write.until, /*missing=*/chain.empty()};
    // All of the chain, however near the path is, since deleting any ancestor takes the resource.
    for (const Node* node : chain) {
      permission.basis.push_back(Fact::Resource(node->name, node->parent, node->owner));
    }
    for (const Path& path : {read, write}) {
      if (path.subject.empty()) continue;
      permission.basis.push_back(Fact::Grant(chain[path.height - 1]->name, path.subject));
      for (std::string_view group = path.subject; group != subjects_[index];) {
        permission.basis.push_back(Fact::Member(group, reach.at(group)));
        group = reach.at(group);
      }
    }
    return permission;
  }

 private:
  struct StoredGrant {
    std::string_view subject;
    bool can_write;
    absl::Time until;
  };

  struct Node {
    std::string_view name;
    std::string_view parent;
    std::string_view owner;
    bool shared;
    std::vector<StoredGrant> grants;
  };

  // One way to hold a right: by owning, or by a grant to `subject` on, the resource at `height`.
  struct Path {
    absl::Time until = absl::InfinitePast();
    size_t height = 0;  // 1 for the resource itself.
    std::string_view subject;
  };

  bool slow() const { return questions_.front().slow; }
  // What each step up a chain adds to its height. At 0 the walk ends only when nothing is new.
  int Step() const { return slow() ? 0 : 1; }

  void ReadResources(Transaction& tx) {
    std::vector<std::string_view> names;
    for (const Question& question : questions_) {
      // No such name can have been stored, and it would fail the whole batch.
      if (question.resource.find('\0') == std::string::npos) names.emplace_back(question.resource);
    }
    resource_rows_ = tx.Query(R"(
        WITH RECURSIVE found AS (
          SELECT r.*, 1 AS height FROM unnest($1::text[]) AS asked, LATERAL (
            SELECT resource, parent, owner, shared FROM belfry.resources WHERE resource = asked
            OFFSET 0) r
          UNION
          SELECT r.*, height + $2 FROM found AS below, LATERAL (
            SELECT resource, parent, owner, shared FROM belfry.resources
            WHERE resource = below.parent OFFSET 0) r
          WHERE height <= $3)
        SELECT * FROM found)",
                              names, Step(), kMaxDepth);
    for (const Rows::Row row : resource_rows_) {
      nodes_.emplace(row.Text(0), Node{row.Text(0), row.Text(1), row.Text(2), row.Boolean(3)});
    }
  }

  void ReadGroups(Transaction& tx) {
    member_rows_ = tx.Query(R"(
        WITH RECURSIVE found AS (
          SELECT m.*, 1 AS height FROM unnest($1::text[]) AS asked, LATERAL (
            SELECT member, member_of FROM belfry.members WHERE member = asked OFFSET 0) m
          UNION
          SELECT m.*, height + $2
          FROM (SELECT DISTINCT member_of, height FROM found WHERE height <= $3) below, LATERAL (
            SELECT member, member_of FROM belfry.members WHERE member = below.member_of OFFSET 0) m)
        SELECT * FROM found)",
                            subjects_, Step(), kMaxDepth);
    for (const Rows::Row row : member_rows_) {
      groups_of_[row.Text(0)].push_back(row.Text(1));
      if (row.Integer(2) > kMaxDepth) too_high_groups_.push_back(row.Text(1));
    }
  }

  // A resource may be shared with very many users, and a user may be in very many groups. So a
  // user's own grants are looked up exactly, and a resource's grants to groups are read whole.
  void ReadGrants(Transaction& tx) {
    std::vector<std::string_view> resources;
    std::vector<std::string_view> users;
    std::vector<std::string_view> for_groups;
    ViewMap<bool> listed;
    for (size_t i = 0; i < questions_.size(); ++i) {
      for (const Node* node : Chain(questions_[i].resource)) {
        if (node->owner == questions_[i].user) break;  // Nothing further up can add to that.
        if (!node->shared) continue;
        resources.push_back(node->name);
        users.emplace_back(subjects_[i]);
        if (groups_of_.contains(subjects_[i]) && listed.emplace(node->name, true).second) {
          for_groups.push_back(node->name);
        }
      }
    }
    if (resources.empty()) return;
    grant_rows_ = tx.Query(R"(
        SELECT g.* FROM unnest($1::text[], $2::text[]) AS asked(resource, subject), LATERAL (
          SELECT resource, subject, can_write, expires_at FROM belfry.grants
          WHERE resource = asked.resource AND subject = asked.subject OFFSET 0) g
        UNION
        SELECT g.* FROM unnest($3::text[]) AS asked, LATERAL (
          SELECT resource, subject, can_write, expires_at FROM belfry.grants
          WHERE resource = asked AND subject >= 'group:' AND subject < 'group;' OFFSET 0) g)",
                           resources, users, for_groups);
    for (const Rows::Row row : grant_rows_) {
      nodes_.at(row.Text(0)).grants.push_back({row.Text(1), row.Boolean(2), row.Moment(3)});
    }
  }

  // The resource and its ancestors, from the bottom up.
  std::vector<const Node*> Chain(std::string_view resource) const {
    std::vector<const Node*> chain;
    // The bound is for a cycle that somebody has written into the table by hand.
    for (auto next = nodes_.find(resource); next != nodes_.end() && chain.size() < nodes_.size();
         next = nodes_.find(next->second.parent)) {
      chain.push_back(&next->second);
    }
    return chain;
  }

  // Every subject that stands for `user`, each with the member through which it does.
  const ViewMap<std::string_view>& Reach(std::string_view user) {
    ViewMap<std::string_view>& reach = reaches_[user];
    std::vector<std::string_view> found;
    if (reach.emplace(user, "").second) found.push_back(user);
    for (size_t i = 0; i < found.size(); ++i) {
      for (const std::string_view group : groups_of_[found[i]]) {
        if (reach.emplace(group, found[i]).second) found.push_back(group);
      }
    }
    return reach;
  }

  const std::vector<Question>& questions_;
  std::vector<std::string> subjects_;  // Of each question's user.
  Rows resource_rows_;
  Rows member_rows_;
  Rows grant_rows_;
  // These view the four above.
  ViewMap<Node> nodes_;
  ViewMap<std::vector<std::string_view>> groups_of_;
  ViewMap<ViewMap<std::string_view>> reaches_;
  std::vector<std::string_view> too_high_groups_;  // The walk stopped at these.
};

}  // namespace

void BuiltInAuthorizer::Check(std::vector<Question> questions, Done done) {
  TransactionQueue& database = questions.front().slow ? slow_checks_ : checks_;
  const auto answer = [questions = std::move(questions)](Transaction& tx) {
    AccessGraph graph(tx, questions);
    std::vector<Permission> permissions;
    permissions.reserve(questions.size());
    for (size_t i = 0; i < questions.size(); ++i) permissions.push_back(graph.Answer(i));
    return permissions;
  };
  database.Run(TransactionKind::kRead, answer, std::move(done));
}

}  // namespace belfry
