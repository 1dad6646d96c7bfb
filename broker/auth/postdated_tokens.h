#pragma once

#include <algorithm>
#include <string_view>

#include "absl/time/time.h"
#include "belfry/v1/link.pb.h"
#include "broker/auth/cut_off.h"
#include "common/base/text.h"

namespace belfry {

// A token is postdated if its iat is still in the future, because its issuer's clock is fast. It
// would look newer than a cut-off that follows it. So the latest such iat of each user is
// remembered until that time has come, and becomes the cut-off's last_token_at.
class PostdatedTokens {
 public:
  // Returns whether `who` has such a token, and if so remembers it.
  bool Note(const v1::Principal& who, absl::Time now) {
    if (who.minted_by_backend() || IssuedAt(who) < now) return false;
    if (now >= next_sweep_) {
      absl::erase_if(latest_, [now](const auto& entry) { return entry.second < now; });
      next_sweep_ = now + absl::Seconds(10);
    }
    absl::Time& latest = latest_[who.user()];
    latest = std::max(latest, IssuedAt(who));
    return true;
  }

  // InfinitePast if there is none.
  absl::Time Latest(std::string_view user) const {
    const auto found = latest_.find(user);
    return found == latest_.end() ? absl::InfinitePast() : found->second;
  }

 private:
  StringMap<absl::Time> latest_;
  absl::Time next_sweep_;
};

}  // namespace belfry
