#pragma once

#include <fmt/format.h>
#include <simdjson.h>
#include <algorithm>
#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/status/statusor.h"
#include "broker/hooks/hook_transport.h"
#include "common/base/bisector.h"
#include "common/base/future.h"
#include "common/base/json.h"
#include "common/base/text.h"

namespace belfry {

// Asks a hook a batch of questions, over gRPC or HTTP. A response that is late, malformed or of the
// wrong length is Unavailable.
//
// Questions have text from clients, and a hook may choke on it. So a batch that fails quickly is
// asked again in halves, one call at a time, until the users who break it are alone. Only their
// answers then have a `failure`.
//
// `Format` describes one hook:
//
//   Question, Answer    A Question has a `user`, and an Answer a `failure`.
//   kName               As in "the authorizer".
//   kMethod, Request, Response, Add(Question, Request&), Read(one of a Response's results)
//   kList, kResultShape, ToJson(Question), Read(a JSON object)
//
// Over HTTP the request is {kList: [...]} and the response {"results": [...]}. The second Read
// throws if the object is malformed.
template <typename Format>
class Hook {
 public:
  using Question = typename Format::Question;
  using Answer = typename Format::Answer;
  using Answers = absl::StatusOr<std::vector<Answer>>;

  Hook(const HookSettings& settings, Loop& loop)
      : loop_(loop),
        grpc_(NewGrpcHookClient(settings, loop)),
        http_(grpc_ ? nullptr : std::make_unique<HttpHookClient>(settings)) {}

  // Gives one answer for each question, or an error if it has none at all.
  Future<Answers> Ask(std::vector<Question> questions) {
    const std::vector<Places> users = PlacesByUser(questions);
    const Time deadline = Clock::now() + kSearchTime;
    std::vector<Answer> all(questions.size());
    absl::Status failure;
    bool any_answered = false;
    Bisector search(users.size(), Bisector::Order::kLargestFirst);
    for (int calls = 0; !search.done() && Clock::now() < deadline; ++calls) {
      if (!any_answered && calls == kMaxFruitlessCalls) break;
      Places places;
      for (size_t user = search.part().begin; user < search.part().end; ++user) {
        places.insert(places.end(), users[user].begin(), users[user].end());
      }
      std::ranges::sort(places);

      Answers answers = co_await Future<Answers>::FromCallback(
          grpc_ ? &Hook::CallOverGrpc : &Hook::CallOverHttp, *this, questions, places);
      failure = FailureOf(answers, places.size());
      for (size_t i = 0; i < places.size(); ++i) {
        all[places[i]] = failure.ok() ? std::move((*answers)[i]) : Answer{.failure = failure};
      }
      any_answered |= failure.ok();
      if (failure.ok() || !search.Split()) search.Advance();
    }
    if (!any_answered) co_return failure;
    co_return std::move(all);
  }

 private:
  using Places = std::vector<size_t>;  // In a batch of questions.
  using Done = std::function<void(Answers)>;

  static constexpr Duration kSearchTime = std::chrono::seconds(1);
  // The whole batch, its halves and its quarters. If all of those fail, it is an outage.
  static constexpr int kMaxFruitlessCalls = 7;

  static std::vector<Places> PlacesByUser(const std::vector<Question>& questions) {
    absl::btree_map<std::string_view, Places> by_name;
    for (size_t i = 0; i < questions.size(); ++i) by_name[questions[i].user].push_back(i);
    std::vector<Places> users;
    users.reserve(by_name.size());
    for (auto& [name, places] : by_name) users.push_back(std::move(places));
    return users;
  }

  static absl::Status FailureOf(const Answers& answers, size_t asked) {
    if (answers.ok() && answers->size() == asked) return absl::OkStatus();
    return absl::UnavailableError(
        answers.ok()
            ? fmt::format("{} gave {} results for {} {}", Format::kName, answers->size(), asked,
                          Format::kList)
            : fmt::format("{} failed: {}", Format::kName, Quoted(Std(answers.status().message()))));
  }

  void CallOverGrpc(const std::vector<Question>& questions, const Places& places, Done done) {
    typename Format::Request request;
    for (const size_t place : places) Format::Add(questions[place], request);
    grpc_->Call<typename Format::Response>(Format::kMethod, request, kHookTimeout,
                                           [done = std::move(done)](const auto& response) {
                                             if (!response.ok()) return done(response.status());
                                             std::vector<Answer> answers;
                                             answers.reserve((*response)->results_size());
                                             for (const auto& result : (*response)->results())
                                               answers.push_back(Format::Read(result));
                                             done(std::move(answers));
                                           });
  }

  void CallOverHttp(const std::vector<Question>& questions, const Places& places, Done done) {
    std::vector<std::string> items;
    items.reserve(places.size());
    for (const size_t place : places) items.push_back(Format::ToJson(questions[place]));
    http_->Post(fmt::format(R"({{"{}":[{}]}})", Format::kList, fmt::join(items, ",")),
                [&loop = loop_, done = std::move(done)](const absl::StatusOr<std::string>& body) {
                  loop.Post(std::bind_front(done, body.ok() ? Parse(*body) : body.status()));
                });
  }

  static Answers Parse(const std::string& body) {
    // The parser checks only what it is asked for. A result may hold a body of the greatest depth.
    if (absl::Status valid = CheckJson(body, kMaxJsonDepth + 3); !valid.ok()) return valid;
    try {
      const simdjson::padded_string padded(body);
      simdjson::ondemand::parser parser;
      simdjson::ondemand::document document = parser.iterate(padded);
      std::vector<Answer> answers;
      for (simdjson::ondemand::object result : document["results"].get_array()) {
        answers.push_back(Format::Read(result));
      }
      return answers;
    } catch (const simdjson::simdjson_error&) {
      return absl::UnavailableError(
          fmt::format("the answer is not {{results: [{}]}}", Format::kResultShape));
    }
  }

  Loop& loop_;
  std::unique_ptr<GrpcClient> grpc_;  // One of these two is null.
  std::unique_ptr<HttpHookClient> http_;
};

}  // namespace belfry
