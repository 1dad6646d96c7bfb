#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "belfry/v1/link.pb.h"
#include "broker/db/connection_pool.h"
#include "broker/db/group_commit.h"
#include "common/base/text.h"

namespace belfry {

// Stores what other brokers, and this one after a restart, must know of a sign-in before it is let
// in: its DPoP proof, and the iat of a postdated token.
class StoredSignIns {
 public:
  using Done = std::function<void(v1::Refusal)>;

  // A broker that works `alone` goes by its own memory while the database is down.
  StoredSignIns(ConnectionPool& pool, bool alone)
      : alone_(alone), commits_({pool, WorkClass::kShort, 1}, Write) {}

  // `proof` may be empty, and `postdated` null. One broker must not pass the same proof twice.
  void Store(const v1::Proof& proof, const v1::Principal* postdated, Done done);
  // Drops the callbacks that wait, for a broker that is stopping.
  void Clear() { commits_.Clear(); }

 private:
  struct SignIn {
    std::string digest;  // Empty without a proof.
    std::string user;    // Empty unless the token is postdated.
    absl::Time issued_at;
  };

  // Returns the digests that had not been used.
  static StringSet Write(Transaction& tx, const std::vector<SignIn>& sign_ins);

  const bool alone_;
  bool failing_ = false;
  GroupCommit<SignIn, StringSet> commits_;
};

}  // namespace belfry
