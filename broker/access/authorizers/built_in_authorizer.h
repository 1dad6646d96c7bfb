#pragma once

#include <vector>

#include "broker/access/authorizer.h"
#include "broker/db/connection_pool.h"
#include "broker/db/transaction_queue.h"

namespace belfry {

// Answers from the stored resources, grants and groups. A user may read a resource by owning it or
// an ancestor, or by a grant on either to the user or to a group that has them at any depth.
class BuiltInAuthorizer final : public Authorizer {
 public:
  explicit BuiltInAuthorizer(ConnectionPool& pool)
      : checks_(pool, WorkClass::kUrgent, kMaxCalls), slow_checks_(pool, WorkClass::kShort, 1) {}

  void Check(std::vector<Question> questions, Done done) override;

 private:
  TransactionQueue checks_;
  TransactionQueue slow_checks_;
};

}  // namespace belfry
