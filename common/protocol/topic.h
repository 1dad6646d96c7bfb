#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/ids.h"
#include "common/base/text.h"

namespace belfry {

// A binary frame has one byte for the topic's length.
inline constexpr size_t kTopicBytesCeiling = 255;

// Who may subscribe. Brokers compare these by number, so a new one goes last.
enum class Gate : uint8_t {
  kResource,  // Whoever may read the resource that the topic names.
  kIdentity,  // The user that the topic names, with no admin bypass.
  kAdmin,
  kSignedIn,
  kPublic,  // Guests too.
  kNobody,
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

// A kind of topic that the operator has added.
struct Namespace {
  Gate gate = Gate::kNobody;
  bool client_publish = false;
  bool presence = false;
};

struct Topic {
  TopicKind kind;
  std::string name;  // Canonical.
  Namespace space;   // Opens nothing unless the kind is kNamespaced.

  Gate gate() const;

  // What the name is about: the UUID, the user's id, the job's name.
  std::string_view subject() const;

  // Whether the sockets that it names hold it from open to close, outside every limit.
  bool automatic() const;
};

// Which topics exist.
class TopicRules {
 public:
  TopicRules() = default;
  explicit TopicRules(size_t max_bytes) : max_bytes_(max_bytes) {}

  // Fails if `name` is malformed, built in or added already.
  absl::Status AddNamespace(std::string_view name, Namespace space);

  // Fails with OutOfRange if `text` is too long, and InvalidArgument if it is no topic.
  absl::StatusOr<Topic> Parse(std::string_view text) const;

  // The same text for the same namespaces, in whatever order they were added.
  std::string DescribeNamespaces() const;

  // The same rules, for PostgreSQL.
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

// The one spelling of a topic, known or not: its UUID, if it names one, is in lower case.
std::string CanonicalTopic(std::string_view text);

std::string NotificationsTopic(std::string_view user);
std::string AuthzTopic(std::string_view user);
std::string ConnectionTopic(ConnectionId id);

}  // namespace belfry
