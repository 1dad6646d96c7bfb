#include "gateway/session/user_backlogs.h"

#include <utility>

namespace belfry {

void UserBacklogs::Remove(User user, size_t bytes) {
  const auto found = backlogs_.find(user);
  UserBacklog& backlog = found->second;
  backlog.bytes -= bytes;
  if (backlog.ready) return;
  if (backlog.line.empty()) {
    if (backlog.bytes == 0) backlogs_.erase(found);
  } else if (backlog.bytes < kMaxBytes) {
    backlog.ready = true;
    ready_.push_back(user);
  }
}

bool UserBacklogs::Hold(User user, uint64_t socket) {
  const auto found = backlogs_.find(user);
  if (found == backlogs_.end()) return false;
  UserBacklog& backlog = found->second;
  if (backlog.bytes < kMaxBytes && backlog.line.empty()) return false;
  backlog.line.push_back(socket);
  return true;
}

std::optional<uint64_t> UserBacklogs::Release() {
  for (; !ready_.empty(); ready_.pop_front()) {
    const auto found = backlogs_.find(ready_.front());
    UserBacklog& backlog = found->second;
    if (backlog.bytes < kMaxBytes && !backlog.line.empty()) {
      const uint64_t socket = backlog.line.front();
      backlog.line.pop_front();
      return socket;
    }
    backlog.ready = false;
    if (backlog.bytes == 0) backlogs_.erase(found);
  }
  return std::nullopt;
}

}  // namespace belfry
