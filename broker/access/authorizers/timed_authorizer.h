#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "broker/access/authorizer.h"
#include "common/base/clock.h"
#include "common/runtime/metrics.h"

namespace belfry {

// Puts the time of each call into a metric.
class TimedAuthorizer final : public Authorizer {
 public:
  TimedAuthorizer(std::unique_ptr<Authorizer> inner, Metrics& metrics)
      : inner_(std::move(inner)),
        times_(metrics, "belfry_broker_gate_seconds", "Batches of permission checks.") {}

  void Check(std::vector<Question> questions, Done done) override {
    inner_->Check(std::move(questions),
                  [this, start = Clock::now(), done = std::move(done)](auto answers) {
                    times_.Observe(answers.ok(), start);
                    done(std::move(answers));
                  });
  }

  bool changes_are_seen() const override { return inner_->changes_are_seen(); }

 private:
  std::unique_ptr<Authorizer> inner_;
  Outcomes times_;
};

}  // namespace belfry
