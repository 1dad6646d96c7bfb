#include "broker/access/authorizers/failure_isolator.h"

#include <algorithm>
#include <deque>
#include <numeric>

#include "absl/container/btree_set.h"
#include "common/base/clock.h"

namespace belfry {
namespace {

constexpr Duration kSearchTime = std::chrono::seconds(1);
// The whole, its halves and its quarters. If all of those fail, it is an outage.
constexpr int kMaxFruitlessCalls = 7;

using Part = std::vector<size_t>;  // Places in a batch.

// Into two parts that share no user, or into none if there is only one user.
void Split(const std::vector<Question>& questions, Part part, std::deque<Part>& parts) {
  absl::btree_set<std::string_view> users;
  for (const size_t i : part) users.insert(questions[i].user);
  if (users.size() < 2) return;
  const std::string_view middle = *std::next(users.begin(), std::ssize(users) / 2);
  const auto upper = std::partition(part.begin(), part.end(),
                                    [&](size_t i) { return questions[i].user < middle; });
  parts.emplace_back(part.begin(), upper);
  parts.emplace_back(upper, part.end());
}

}  // namespace

struct FailureIsolator::Search {
  std::vector<Question> questions;
  Done done;
  std::vector<Permission> answers{questions.size()};
  std::deque<Part> parts;
  Time deadline = Clock::now() + kSearchTime;
  int calls = 0;
  bool answered = false;
};

void FailureIsolator::Check(std::vector<Question> questions, Done done) {
  const auto search = std::make_shared<Search>(Search{std::move(questions), std::move(done)});
  Part& whole = search->parts.emplace_back(search->questions.size());
  std::iota(whole.begin(), whole.end(), 0);
  AskNext(search);
}

void FailureIsolator::AskNext(const std::shared_ptr<Search>& search) {
  std::vector<Question> asked;
  for (const size_t i : search->parts.front()) asked.push_back(search->questions[i]);
  inner_->Check(std::move(asked), [this, search](absl::StatusOr<std::vector<Permission>> got) {
    const Part part = std::move(search->parts.front());
    search->parts.pop_front();
    for (size_t i = 0; i < part.size(); ++i) {
      search->answers[part[i]] =
          got.ok() ? std::move((*got)[i]) : Permission{.failure = got.status()};
    }
    search->answered |= got.ok();
    if (!got.ok()) Split(search->questions, part, search->parts);
    const bool hopeful = search->answered || ++search->calls < kMaxFruitlessCalls;
    if (hopeful && !search->parts.empty() && Clock::now() < search->deadline)
      return AskNext(search);
    search->answered ? search->done(std::move(search->answers)) : search->done(got.status());
  });
}

}  // namespace belfry
