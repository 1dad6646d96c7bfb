#pragma once

#include <functional>
#include <string>
#include <vector>

#include "belfry/v1/link.pb.h"
#include "broker/db/database.h"

namespace belfry {

// The DPoP proofs that any broker has seen. They are in the database, since a broker that NATS
// cannot reach could not say what it has seen. Whatever arrives during one commit shares the next.
class SharedProofs {
 public:
  using Done = std::function<void(v1::Refusal)>;

  SharedProofs(const DatabaseSource& source, Loop& loop) : database_(source, loop, 1) {}

  // One broker must not pass the same proof twice.
  void Spend(const v1::Proof& proof, Done done);
  void Stop();

 private:
  struct Claim {
    std::string digest;
    Done done;
  };

  void Pump();

  std::vector<Claim> waiting_;
  bool busy_ = false;
  Database database_;
};

}  // namespace belfry
