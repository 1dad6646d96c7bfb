#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "belfry/v1/link.pb.h"
#include "belfry/v1/peer.pb.h"

namespace belfry {

// A cut-off ends some of a user's tokens and tickets, for good: all that are older than it, those
// of one session, or what the older ones say about one tenant.
using CutOff = v1::Removal::CutOff;

// What one row of belfry.cut_offs is about. Migration 008 lists the scopes.
struct CutOffKey {
  static CutOffKey OfUser(const std::string& user) { return {user, ""}; }
  // An empty session stands for the credentials that have none.
  static CutOffKey OfSession(const std::string& user, const std::string& session) {
    return {user, "session:" + session};
  }
  static CutOffKey OfTenant(const std::string& user, const std::string& tenant) {
    return {user, "tenant:" + tenant};
  }

  std::string user;
  std::string scope;
};

// When the latest cut-off of one key was made. It only ever grows.
struct CutOffTimes {
  static CutOffTimes Of(const CutOff& cut_off);

  bool made() const { return moment != absl::InfinitePast(); }
  void Merge(const CutOffTimes& other);
  // Whether the credentials of `who` are older than the cut-off, or do not say how old they are.
  bool Follows(const v1::Principal& who) const;
  // Whether a cut-off of the session of `who`, be that empty, ends `who`.
  bool EndsSessionOf(const v1::Principal& who) const;

  absl::Time moment = absl::InfinitePast();
  absl::Time last_token_at = absl::InfinitePast();  // As in CutOff.
};

struct CutOffRow {
  CutOffKey key;
  CutOffTimes times;
};

// The rows that record `cut_off`.
std::vector<CutOffRow> RowsOf(const CutOff& cut_off);

// The token's iat, or when a backend minted the ticket.
absl::Time IssuedAt(const v1::Principal& who);

// Makes `cut_off` cover the tokens that were issued up to `issued_at`, if it does not yet.
void ExtendToTokens(CutOff& cut_off, absl::Time issued_at);

}  // namespace belfry
