#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/ids.h"
#include "common/base/text.h"

namespace belfry {

// No setting can allow a longer topic, because a binary frame has one byte for the topic's length.
inline constexpr size_t kTopicBytesCeiling = 255;

// A gate says who may subscribe to a topic. A gate's number is part of DescribeNamespaces, which
// brokers of adjacent releases compare, so add a new one at the end.
enum class Gate : uint8_t {
  kResource,  // Whoever may read the resource that the topic names.
  kIdentity,  // The user that the topic names, with no admin bypass.
  kAdmin,
  kSignedIn,
  kPublic,  // Guests too.
  kNobody,
  kTenant,  // Whoever has the tenant that the topic names, with no admin bypass.
};

enum class TopicKind : uint8_t {
  kResource,       // folder:{uuid} and its like
  kNotifications,  // user:{id}:notifications
  kAuthz,          // user:{id}:authz
  kJob,            // job:{name}
  kAdmin,          // admin:{name}
  kServerStatus,   // server:status
  kConnection,     // connection:{id}
  kNamespaced,     // {name}:{any text}
};

// The names of events that a namespace treats specially.
struct EventLists {
  bool limits_clients = false;  // They may publish only the events of these two lists.
  std::set<std::string, std::less<>> client;
  // These skip the moderator.
  std::set<std::string, std::less<>> transient;
};

// The rules for a family of topics that the operator has defined, such as chat:{any text}.
struct Namespace {
  Gate gate = Gate::kNobody;
  bool client_publish = false;
  bool presence = false;
  bool moderate = false;
  std::shared_ptr<const EventLists> events;  // Null if it has neither list.

  bool IsTransient(std::string_view event) const {
    return events && events->transient.contains(event);
  }
  // Whether a client's event must go to the moderator first.
  bool Moderates(std::string_view event) const { return moderate && !IsTransient(event); }

  // Whether a subscription that was made under these rules is also right under `other`.
  bool SubscribesLike(const Namespace& other) const {
    return gate == other.gate && presence == other.presence;
  }
};

// A topic that has been parsed.
struct Topic {
  TopicKind kind;
  std::string name;  // In its canonical spelling.
  Namespace space;   // The default, which allows nothing, unless the kind is kNamespaced.

  Gate gate() const;

  // Returns the variable part of the name, such as the UUID, the user's id or the job's name.
  std::string_view subject() const;
  // Returns the subject up to its first slash, which under the `tenant` gate is a tenant's id.
  std::string_view tenant() const { return subject().substr(0, subject().find('/')); }

  // Returns whether the topic is automatic: the sockets of the user or connection that it names
  // hold it from open to close, and it counts against no limit.
  bool automatic() const;
};

// Defines which topics exist: the built-in kinds, and the operator's namespaces.
class TopicRules {
 public:
  TopicRules() = default;
  explicit TopicRules(size_t max_bytes) : max_bytes_(max_bytes) {}

  // Fails if `name` is malformed, built in or added already.
  absl::Status AddNamespace(std::string_view name, const Namespace& space);

  // Fails with OutOfRange if `text` is too long, and InvalidArgument if it is no topic.
  absl::StatusOr<Topic> Parse(std::string_view text) const;

  // Returns whether `next` has all of these namespaces, and keeps the subscriptions to each.
  bool SubscriptionsHoldUnder(const TopicRules& next) const;

  // For a topic that earlier rules have parsed, and a subscriber that passes no gate. Fails with
  // Unavailable if its namespace has since gone, or has gained or lost presence.
  absl::Status CheckStillRouted(const Topic& topic) const;

  // Returns a description that is equal for equal sets of namespaces, in whatever order they were
  // added.
  std::string DescribeNamespaces() const;

  // One kind of topic, in a form that lets SQL functions check topics as Parse does. `whole_topic`
  // is a PostgreSQL regular expression.
  struct Pattern {
    std::string prefix;
    std::string whole_topic;
    size_t max_bytes;
    Gate gate;
  };
  std::vector<Pattern> Patterns() const;

 private:
  size_t max_bytes_ = kTopicBytesCeiling;
  StringMap<Namespace> namespaces_;
};

// Returns the canonical spelling of a topic, in which a UUID is in lower case. The topic need not
// exist.
std::string CanonicalTopic(std::string_view text);

std::string NotificationsTopic(std::string_view user);
std::string AuthzTopic(std::string_view user);
std::string ConnectionTopic(ConnectionId id);

}  // namespace belfry
