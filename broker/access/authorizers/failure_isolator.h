#pragma once

#include <memory>
#include <utility>

#include "broker/access/authorizer.h"

namespace belfry {

// A resource's text comes from a client, and an application may choke on it. So a batch that fails
// at once is asked again in halves, one call at a time, until the users who break it are alone.
class FailureIsolator final : public Authorizer {
 public:
  explicit FailureIsolator(std::unique_ptr<Authorizer> inner) : inner_(std::move(inner)) {}

  void Check(std::vector<Question> questions, Done done) override;
  bool changes_are_seen() const override { return inner_->changes_are_seen(); }

 private:
  struct Search;

  void AskNext(const std::shared_ptr<Search>& search);

  std::unique_ptr<Authorizer> inner_;
};

}  // namespace belfry
