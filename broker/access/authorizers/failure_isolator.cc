#include "broker/access/authorizers/failure_isolator.h"

#include <algorithm>
#include <chrono>

#include "absl/container/btree_map.h"
#include "absl/status/status.h"
#include "common/base/bisector.h"
#include "common/base/clock.h"

namespace belfry {
namespace {

constexpr Duration kSearchTime = std::chrono::seconds(1);
// The whole batch, its halves and its quarters. If all of those fail, it is an outage.
constexpr int kMaxFruitlessCalls = 7;

// For each user, the places of their questions.
std::vector<std::vector<size_t>> PlacesByUser(const std::vector<Question>& questions) {
  absl::btree_map<std::string_view, std::vector<size_t>> by_name;
  for (size_t i = 0; i < questions.size(); ++i) by_name[questions[i].user].push_back(i);
  std::vector<std::vector<size_t>> users;
  users.reserve(by_name.size());
  for (auto& [name, places] : by_name) users.push_back(std::move(places));
  return users;
}

}  // namespace

Future<FailureIsolator::Answers> FailureIsolator::Isolate(std::vector<Question> questions) {
  const std::vector<std::vector<size_t>> users = PlacesByUser(questions);
  const Time deadline = Clock::now() + kSearchTime;
  std::vector<Permission> permissions(questions.size());
  absl::Status failure;
  bool any_answered = false;
  Bisector search(users.size(), Bisector::Order::kLargestFirst);
  for (int calls = 0; !search.done() && Clock::now() < deadline; ++calls) {
    if (!any_answered && calls == kMaxFruitlessCalls) break;
    std::vector<size_t> places;
    for (size_t user = search.part().begin; user < search.part().end; ++user) {
      places.insert(places.end(), users[user].begin(), users[user].end());
    }
    std::ranges::sort(places);
    std::vector<Question> asked;
    asked.reserve(places.size());
    for (const size_t place : places) asked.push_back(questions[place]);

    Answers answers =
        co_await Future<Answers>::FromCallback(&Authorizer::Check, *inner_, std::move(asked));
    for (size_t i = 0; i < places.size(); ++i) {
      permissions[places[i]] =
          answers.ok() ? std::move((*answers)[i]) : Permission{.failure = answers.status()};
    }
    any_answered |= answers.ok();
    failure = answers.status();
    if (answers.ok() || !search.Split()) search.Advance();
  }
  if (!any_answered) co_return failure;
  co_return std::move(permissions);
}

}  // namespace belfry
