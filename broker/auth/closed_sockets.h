#pragma once

#include <deque>

#include "absl/container/flat_hash_map.h"
#include "belfry/v1/link.pb.h"
#include "common/base/ids.h"

namespace belfry {

// The sockets that have been closed for good, and that a gateway which links again must not
// restore.
class ClosedSockets {
 public:
  // Then the oldest is forgotten.
  static constexpr size_t kMaxSockets = 1'000'000;

  // A backend has been told that `id` is closed. It may only be on a gateway that has lost its
  // link, so this makes the answer true: an attempt to restore it will get `refusal`.
  void KeepClosed(ConnectionId id, v1::Refusal refusal);
  // REFUSAL_UNSPECIFIED if it may come back.
  v1::Refusal RefusalFor(ConnectionId id) const;

 private:
  absl::flat_hash_map<ConnectionId, v1::Refusal> closed_;
  std::deque<ConnectionId> closed_by_age_;
};

}  // namespace belfry
