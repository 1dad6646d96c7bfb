#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "broker/access/authorizer.h"
#include "common/base/future.h"

namespace belfry {

// Keeps one user's bad question from failing the others in its batch. A resource's name comes from
// a client, and an application's authorizer may choke on it. So a batch that fails quickly is asked
// again in halves, one call at a time, until the users who break it are alone.
class FailureIsolator final : public Authorizer {
 public:
  explicit FailureIsolator(std::unique_ptr<Authorizer> inner) : inner_(std::move(inner)) {}

  void Check(std::vector<Question> questions, Done done) override {
    Isolate(std::move(questions)).Then(std::move(done));
  }
  bool changes_are_seen() const override { return inner_->changes_are_seen(); }

 private:
  using Answers = absl::StatusOr<std::vector<Permission>>;

  Future<Answers> Isolate(std::vector<Question> questions);

  std::unique_ptr<Authorizer> inner_;
};

}  // namespace belfry
