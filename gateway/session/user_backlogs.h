#pragma once

#include <cstdint>
#include <deque>
#include <list>
#include <optional>

#include "absl/container/flat_hash_map.h"

namespace belfry {

// The requests of each user that the broker has yet to answer, on one worker. While a user has too
// many, their sockets wait in line, each with one message and not being read. So a user's many
// sockets take no more of the worker, or of the link, than a few would.
class UserBacklogs {
 public:
  static constexpr size_t kMaxBytes = size_t{256} << 10;
  // About what a request holds at each end, beyond its own text.
  static constexpr size_t kBytesPerRequest = 256;

  using User = uint64_t;  // A hash. Two users who share one would only share a limit.

  void Add(User user, size_t bytes) { backlogs_[user].bytes += bytes; }
  void Remove(User user, size_t bytes);

  // If the user's next message must wait, puts `socket` in line and returns true.
  bool Hold(User user, uint64_t socket);
  // Takes a socket whose turn has come out of its line. It may have closed meanwhile.
  std::optional<uint64_t> Release();
  // Whether Release may have one.
  bool releasable() const { return !ready_.empty(); }

 private:
  struct Backlog {
    size_t bytes = 0;
    std::list<uint64_t> line;
    bool ready = false;  // The user is in `ready_`.
  };

  absl::flat_hash_map<User, Backlog> backlogs_;
  std::deque<User> ready_;  // Users who have a line, and may have room.
};

}  // namespace belfry
