#include "broker/auth/cut_off.h"

#include <algorithm>

#include "common/base/clock.h"

namespace belfry {

CutOffTimes CutOffTimes::Of(const CutOff& cut_off) {
  return {FromTimestamp(cut_off.moment()), FromTimestamp(cut_off.last_token_at())};
}

void CutOffTimes::Merge(const CutOffTimes& other) {
  moment = std::max(moment, other.moment);
  last_token_at = std::max(last_token_at, other.last_token_at);
}

bool CutOffTimes::Follows(const v1::Principal& who) const {
  return FromTimestamp(who.signed_in_at()) < moment ||
         (!who.minted_by_backend() && IssuedAt(who) <= last_token_at);
}

// Without a session, a new sign-in differs from the one that has ended only by its age.
bool CutOffTimes::EndsSessionOf(const v1::Principal& who) const {
  return who.details().session().empty() ? Follows(who) : made();
}

std::vector<CutOffRow> RowsOf(const CutOff& cut_off) {
  const std::string& user = cut_off.user();
  const CutOffTimes times = CutOffTimes::Of(cut_off);
  if (!cut_off.tenant().empty()) return {{CutOffKey::OfTenant(user, cut_off.tenant()), times}};
  if (cut_off.session().empty()) return {{CutOffKey::OfUser(user), times}};
  return {{CutOffKey::OfSession(user, cut_off.session()), times},
          {CutOffKey::OfSession(user, ""), times}};
}

absl::Time IssuedAt(const v1::Principal& who) {
  const v1::Principal::Details& details = who.details();
  return FromTimestamp(details.has_postdated_to() ? details.postdated_to() : who.signed_in_at());
}

void ExtendToTokens(CutOff& cut_off, absl::Time issued_at) {
  const auto [moment, last_token_at] = CutOffTimes::Of(cut_off);
  if (issued_at >= std::max(moment, last_token_at)) {
    *cut_off.mutable_last_token_at() = ToTimestamp(issued_at);
  }
}

}  // namespace belfry
