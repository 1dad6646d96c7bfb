#pragma once

#include <deque>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "belfry/v1/link.pb.h"
#include "common/ids.h"
#include "common/text.h"

namespace belfry {

// Who may not come in, or come back when a gateway replays its sockets.
class Lockouts {
 public:
  static constexpr size_t kMaxConnections = 1'000'000;  // Then the oldest is forgotten.

  // Refuses the user's credentials from before `moment`, and any that do not say how old they are.
  void CutOff(const std::string& user, absl::Time moment);
  bool IsCutOff(const v1::Principal& who) const;

  // A backend has been told that `id` is closed. It may only be on a gateway that has lost its
  // link, so this makes the answer true: its replay will be met with `refusal`.
  void KeepClosed(ConnectionId id, v1::Refusal refusal);
  // REFUSAL_UNSPECIFIED if it may come back.
  v1::Refusal RefusalFor(ConnectionId id) const;

 private:
  StringMap<absl::Time> cut_offs_;
  absl::flat_hash_map<ConnectionId, v1::Refusal> closed_;
  std::deque<ConnectionId> closed_by_age_;
};

}  // namespace belfry
