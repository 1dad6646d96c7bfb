#pragma once

#include <functional>
#include <string>
#include <vector>

#include "belfry/v1/link.pb.h"
#include "broker/db/database.h"

namespace belfry {

// The DPoP proofs that any broker has seen, one that has since stopped included. Whatever arrives
// during one commit shares the next.
class StoredProofs {
 public:
  using Done = std::function<void(v1::Refusal)>;

  // A broker that works `alone` goes by its own memory while the database is down.
  StoredProofs(const DatabaseSource& source, Loop& loop, bool alone)
      : alone_(alone), database_(source, loop, 1) {}

  // One broker must not pass the same proof twice.
  void Spend(const v1::Proof& proof, Done done);
  void Stop();

 private:
  struct Claim {
    std::string digest;
    Done done;
  };

  void Pump();

  const bool alone_;
  bool failing_ = false;
  std::vector<Claim> waiting_;
  bool busy_ = false;
  Database database_;
};

}  // namespace belfry
