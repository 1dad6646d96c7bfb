#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/time/time.h"
#include "belfry/v1/link.pb.h"
#include "broker/db/connection_pool.h"
#include "broker/db/transaction_queue.h"

namespace belfry {

// Stores what other brokers, and this one after a restart, must know of a sign-in before it is let
// in: its DPoP proof, and the iat of a postdated token. Sign-ins that arrive during one commit
// share the next.
class StoredSignIns {
 public:
  using Done = std::function<void(v1::Refusal)>;

  // A broker that works `alone` goes by its own memory while the database is down.
  StoredSignIns(ConnectionPool& pool, bool alone)
      : alone_(alone), database_(pool, WorkClass::kShort, 1) {}

  // `proof` may be empty, and `postdated` null. One broker must not pass the same proof twice.
  void Store(const v1::Proof& proof, const v1::Principal* postdated, Done done);
  // Drops the callbacks that wait, for a broker that is stopping.
  void Clear() { waiting_.clear(); }

 private:
  struct SignIn {
    std::string digest;  // Empty without a proof.
    Done done;
  };

  void CommitWaiting();

  const bool alone_;
  bool failing_ = false;
  std::vector<SignIn> waiting_;
  absl::btree_map<std::string, absl::Time> postdated_;  // Of those waiting: the latest iat by user.
  bool busy_ = false;
  TransactionQueue database_;
};

}  // namespace belfry
