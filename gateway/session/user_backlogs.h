#pragma once

#include <cstdint>
#include <deque>
#include <list>
#include <optional>

#include "absl/container/flat_hash_map.h"

namespace belfry {

// Counts each user's requests that the broker has yet to answer, on one worker. While a user has
// too many, their sockets wait in line, each holding one message and not being read. A user's many
// sockets therefore take no more of the worker, or of the link, than a few would.
class UserBacklogs {
 public:
  static constexpr size_t kMaxBytes = size_t{256} << 10;
  // The approximate memory that a request takes in the gateway and in the broker, beyond its own
  // text.
  static constexpr size_t kBytesPerRequest = 256;

  using User = uint64_t;  // A hash of the id. Two users who share one would only share a limit.

  void Add(User user, size_t bytes) { backlogs_[user].bytes += bytes; }
  void Remove(User user, size_t bytes);

  // If the user's next message must wait, puts `socket` in line and returns true.
  bool Hold(User user, uint64_t socket);
  // Removes a socket whose turn has come from its line, and returns it. The socket may have closed
  // meanwhile.
  std::optional<uint64_t> Release();
  // Returns whether Release may have a socket to return.
  bool releasable() const { return !ready_.empty(); }

 private:
  struct UserBacklog {
    size_t bytes = 0;
    std::list<uint64_t> line;
    bool ready = false;  // The user is in `ready_`.
  };

  absl::flat_hash_map<User, UserBacklog> backlogs_;
  std::deque<User> ready_;  // Users who have a line, and may have room.
};

}  // namespace belfry
