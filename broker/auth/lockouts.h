#pragma once

#include <deque>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "belfry/v1/link.pb.h"
#include "belfry/v1/peer.pb.h"
#include "common/base/ids.h"
#include "common/base/text.h"

namespace belfry {

// The users who have been cut off, and the sockets that have been closed for good. Neither may sign
// in, nor be restored by a gateway that links again.
class Lockouts {
 public:
  static constexpr size_t kMaxConnections =
      1'000'000;  // Of closed sockets. Then the oldest is forgotten.

  // From now on, refuses the user's credentials that are older than the cut-off's moment or do not
  // say how old they are, and tokens issued up to its last_token_at.
  void CutOff(const v1::Removal::CutOff& cut_off);
  bool IsCutOff(const v1::Principal& who) const;

  // A token is postdated if its iat is still in the future, because its issuer's clock is fast. It
  // would look newer than a cut-off that follows it. So the latest such iat of each user is
  // remembered until that time has come, and becomes the cut-off's last_token_at.
  static bool IsPostdated(const v1::Principal& who, absl::Time now);
  static absl::Time IssuedAt(const v1::Principal& who);
  void NotePostdated(const v1::Principal& who, absl::Time now);
  // InfinitePast if there is none.
  absl::Time LastPostdated(std::string_view user) const;

  // A backend has been told that `id` is closed. It may only be on a gateway that has lost its
  // link, so this makes the answer true: an attempt to restore it will get `refusal`.
  void KeepClosed(ConnectionId id, v1::Refusal refusal);
  // REFUSAL_UNSPECIFIED if it may come back.
  v1::Refusal RefusalFor(ConnectionId id) const;

 private:
  struct Bounds {
    absl::Time moment = absl::InfinitePast();
    absl::Time last_token_at = absl::InfinitePast();
  };

  StringMap<Bounds> cut_offs_;
  StringMap<absl::Time> postdated_;
  absl::Time next_sweep_;  // Of `postdated_`.
  absl::flat_hash_map<ConnectionId, v1::Refusal> closed_;
  std::deque<ConnectionId> closed_by_age_;
};

}  // namespace belfry
