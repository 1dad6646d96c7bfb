#pragma once

#include <string>

#include "broker/access/authorizer.h"
#include "broker/db/database.h"

namespace belfry {

// Answers from the stored resources, grants and groups. A user may read a resource by owning it or
// an ancestor, or by a grant on either to the user or to a group that has them at any depth.
class BuiltInAuthorizer final : public Authorizer {
 public:
  BuiltInAuthorizer(const DatabaseSource& source, Loop& loop) : database_(source, loop, kMaxCalls) {
    database_.Warm();
  }

  void Check(std::vector<Question> questions, Done done) override;

 private:
  Database database_;  // Its own, so that no backlog of writes can delay a check.
};

}  // namespace belfry
