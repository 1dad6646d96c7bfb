#pragma once

#include <deque>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "belfry/v1/peer.pb.h"
#include "common/base/ids.h"
#include "common/base/text.h"

namespace belfry {

// Who may not come in, or come back when a gateway replays its sockets.
class Lockouts {
 public:
  static constexpr size_t kMaxConnections = 1'000'000;  // Then the oldest is forgotten.

  // Refuses the user's credentials from before its moment, any that do not say how old they are,
  // and tokens up to its last_token_at.
  void CutOff(const v1::Removal::CutOff& cut_off);
  bool IsCutOff(const v1::Principal& who) const;

  // A token from an issuer whose clock is fast looks newer than a cut-off that follows it. So its
  // iat is remembered until that time has come, for the cut-off's last_token_at.
  static bool IsPostdated(const v1::Principal& who, absl::Time now);
  static absl::Time IssuedAt(const v1::Principal& who);
  void NotePostdated(const v1::Principal& who, absl::Time now);
  // InfinitePast if there is none.
  absl::Time LastPostdated(std::string_view user) const;

  // A backend has been told that `id` is closed. It may only be on a gateway that has lost its
  // link, so this makes the answer true: its replay will be met with `refusal`.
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
