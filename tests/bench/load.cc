// The load generator, the same for every peer. It reports in lines of JSON on stdout, and fails if
// any delivery is lost, repeated or out of order.

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <future>
#include <iostream>
#include <random>
#include <thread>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/synchronization/mutex.h"
#include "common/base/clock.h"
#include "common/runtime/resources.h"
#include "tests/bench/publishers.h"
#include "tests/bench/subscribers.h"
#include "tests/bench/unary.h"
#include "tests/bench/visitors.h"

// NOLINTBEGIN: what the macro expands to is abseil's.
ABSL_FLAG(std::string, mode, "saturate", "one of those in kModes");
ABSL_FLAG(std::string, peer, "belfry", "belfry, bun or nats");
ABSL_FLAG(std::string, subscribe_at, "",
          "host:port for the WebSockets, or a list to spread them over");
ABSL_FLAG(std::string, publish_at, "", "host:port for the publisher");
ABSL_FLAG(std::string, api_key, "", "a throwaway key");
ABSL_FLAG(std::string, jwt_secret, "", "a throwaway secret");
ABSL_FLAG(std::string, name, "t", "what its topics and users begin with");
ABSL_FLAG(uint32_t, topics, 1, "how many topics");
ABSL_FLAG(uint32_t, sockets_per_topic, 1, "how many sockets hold each");
ABSL_FLAG(uint32_t, topics_per_socket, 1, "how many topics each socket holds");
ABSL_FLAG(size_t, body_bytes, 200, "the size of a body");
ABSL_FLAG(bool, binary, false, "whether bodies are binary");
ABSL_FLAG(uint32_t, window, 256, "undelivered events allowed for each topic");
ABSL_FLAG(double, seconds, 3, "how long to go on");
ABSL_FLAG(uint32_t, calls, UINT32_MAX, "publish, empty, logout: how many calls to make at most");
ABSL_FLAG(double, rate, 1000, "paced: events a second");
ABSL_FLAG(uint32_t, batch, 1, "paced: how many are due at once");
ABSL_FLAG(double, visits, 0, "saturate, visit: how many sockets come and go each second");
ABSL_FLAG(uint32_t, pause_ms, 1000, "quiet: the shortest pause, and a third of the longest");
ABSL_FLAG(uint32_t, samples, 9, "quiet: how many events to time");
// NOLINTEND

namespace belfry::bench {
namespace {

using std::chrono::milliseconds;
using Seconds = std::chrono::duration<double>;

constexpr milliseconds kPatience{10'000};

void Report(const std::string& json) { std::cout << json << '\n' << std::flush; }

Time Deadline() {
  return Clock::now() + std::chrono::round<Duration>(Seconds(absl::GetFlag(FLAGS_seconds)));
}

void AwaitDeliveries(Subscribers& subscribers, uint64_t total) {
  while (subscribers.delivered() < total) {
    if (subscribers.Poll(kPatience)) continue;
    throw std::runtime_error(
        fmt::format("lost: {} of {} deliveries arrived", subscribers.delivered(), total));
  }
}

void ReportCount(uint64_t count, Time start, uint64_t visits = 0) {
  Report(fmt::format(R"({{"count":{},"seconds":{},"visits":{}}})", count,
                     Seconds(Clock::now() - start).count(), visits));
}

// In milliseconds, for a workload with one socket.
double TimeOneEvent(LoadPublisher& publisher, Subscribers& subscribers, uint32_t number) {
  const Time start = Clock::now();
  publisher.Publish(number, number + 1);
  AwaitDeliveries(subscribers, number + 1);
  return Seconds(Clock::now() - start).count() * 1000;
}

// Publishes as fast as deliveries arrive, with a bounded number of events in flight.
void Saturate(const Workload& workload, Subscribers& subscribers) {
  const auto publisher = LoadPublisher::Connect(workload);
  const uint64_t window = uint64_t{absl::GetFlag(FLAGS_window)} * workload.topics;
  const uint64_t largest_batch = (size_t{512} << 10) / workload.Frame(0).size() + 1;
  const uint32_t batch = std::clamp<uint64_t>(window / 2, 1, largest_batch);
  constexpr uint64_t kStop = ~uint64_t{0};
  std::atomic<uint64_t> allowed = window;  // The publisher may send up to this event.

  Report(R"({"started":true})");
  const Time start = Clock::now();
  const Time end = Deadline();
  std::future<uint64_t> visits =
      std::async(std::launch::async, Visit, std::cref(workload), absl::GetFlag(FLAGS_visits), end);
  std::future<uint32_t> published = std::async(std::launch::async, [&] {
    uint32_t next = 0;
    for (uint64_t limit = allowed; limit != kStop; limit = allowed) {
      if (next + batch > limit) {
        allowed.wait(limit);
        continue;
      }
      publisher->Publish(next, next + batch);
      next += batch;
    }
    return next;
  });
  const auto allow = [&](uint64_t limit) {
    if (allowed.exchange(limit) != limit) allowed.notify_one();
  };
  try {
    while (Clock::now() < end) {
      subscribers.Poll(milliseconds(100));
      allow((subscribers.delivered() / workload.sockets_per_topic + window) / batch * batch);
    }
  } catch (const std::exception&) {
    allow(kStop);
    throw;
  }
  allow(kStop);
  while (published.wait_for(milliseconds(0)) != std::future_status::ready) {
    subscribers.Poll(milliseconds(1));
  }
  AwaitDeliveries(subscribers, uint64_t{published.get()} * workload.sockets_per_topic);
  ReportCount(subscribers.delivered(), start, visits.get());
}

// Publishes at a fixed rate, and times each delivery from when its event was due.
void Paced(const Workload& workload, Subscribers& subscribers) {
  const auto publisher = LoadPublisher::Connect(workload);
  const uint32_t batch = absl::GetFlag(FLAGS_batch);
  const double rate = absl::GetFlag(FLAGS_rate);
  const uint32_t total = static_cast<uint32_t>(rate * absl::GetFlag(FLAGS_seconds)) / batch * batch;
  Schedule schedule(Clock::now() + milliseconds(200), batch, rate);
  subscribers.TimeBy(schedule);
  std::future<void> published = std::async(std::launch::async, [&] {
    for (uint32_t next = 0; next < total; next += batch) {
      std::this_thread::sleep_until(schedule.Due(next));
      publisher->Publish(next, next + batch);
    }
  });
  AwaitDeliveries(subscribers, uint64_t{total} * workload.sockets_per_topic);
  published.get();
  Report(fmt::format(R"({{"p99_ms":{},"median_ms":{}}})", schedule.DelayMs(0.99),
                     schedule.DelayMs(0.5)));
}

// Makes unary calls, a window of them at once.
template <UnaryWork kWork>
void Unary(const Workload& workload, Subscribers& subscribers) {
  Report(R"({"started":true})");
  const Time start = Clock::now();
  std::future<uint64_t> calls =
      std::async(std::launch::async, CallUntil, std::cref(workload), kWork,
                 absl::GetFlag(FLAGS_window), Deadline(), absl::GetFlag(FLAGS_calls));
  while (calls.wait_for(milliseconds(5)) != std::future_status::ready) subscribers.Poll({});
  const uint64_t count = calls.get();
  if (kWork == UnaryWork::kPublish)
    AwaitDeliveries(subscribers, count * workload.sockets_per_topic);
  ReportCount(count, start);
}

void Visits(const Workload& workload, Subscribers&) {
  Report(R"({"started":true})");
  const Time start = Clock::now();
  ReportCount(Visit(workload, absl::GetFlag(FLAGS_visits), Deadline()), start);
}

// The caller restarts the broker. Each topic must then get its gap, and deliver again.
void Restart(const Workload& workload, Subscribers& subscribers) {
  constexpr uint64_t kAutomaticTopics = 2;
  while (subscribers.gaps() <
         workload.sockets() * (workload.topics_per_socket + kAutomaticTopics)) {
    if (!subscribers.Poll(kPatience)) throw std::runtime_error("a gap has not come");
  }
  Report(R"({"resumed":true})");
  const Time start = Clock::now();
  const auto publisher = LoadPublisher::Connect(workload);
  for (uint32_t number = 0; number < workload.topics; ++number) {
    publisher->Publish(number, number + 1);
  }
  AwaitDeliveries(subscribers, uint64_t{workload.topics} * workload.sockets_per_topic);
  ReportCount(subscribers.delivered(), start);
}

// The members publish in rotation, one message to a send, with a bounded number in flight.
void Rooms(const Workload& workload, Subscribers& subscribers) {
  const uint64_t window = uint64_t{absl::GetFlag(FLAGS_window)} * workload.topics;
  const uint64_t others = workload.sockets_per_topic - 1;
  uint64_t sent = 0;
  Report(R"({"started":true})");
  const Time start = Clock::now();
  for (const Time end = Deadline(); Clock::now() < end;) {
    for (const uint64_t limit = subscribers.delivered() / others + window; sent < limit; ++sent) {
      const uint32_t socket = sent % workload.sockets();
      subscribers.Send(socket, workload.MemberMessage(socket, sent / workload.sockets()));
    }
    subscribers.Poll(milliseconds(100));
  }
  AwaitDeliveries(subscribers, sent * others);
  ReportCount(subscribers.delivered(), start);
}

// Everybody enters one room at once, while events on another topic are timed.
void Crowd(const Workload& workload, Subscribers& crowd) {
  Workload aside = workload;
  aside.source = EventSource::kBackend;
  aside.sockets_per_topic = 1;
  Subscribers bystander(aside);
  const auto publisher = LoadPublisher::Connect(aside);

  const Time start = Clock::now();
  std::future<double> entered = std::async(std::launch::async, [&] {
    const uint64_t size = workload.sockets();
    for (uint32_t socket = 0; socket < size; ++socket) crowd.Subscribe(socket);
    // A reply for each, and each join for everybody who is in by then.
    AwaitDeliveries(crowd, size + size * (size + 1) / 2);
    return Seconds(Clock::now() - start).count();
  });
  double worst = 0;
  for (uint32_t number = 0; entered.wait_for(milliseconds(5)) != std::future_status::ready;) {
    worst = std::max(worst, TimeOneEvent(*publisher, bystander, number++));
  }
  Report(fmt::format(R"({{"seconds":{},"worst_ms":{}}})", entered.get(), worst));
}

// Times single events, each after a pause in which nothing happened.
void Quiet(const Workload& workload, Subscribers& subscribers) {
  const auto publisher = LoadPublisher::Connect(workload);
  std::mt19937 random(std::random_device{}());
  const uint32_t pause = absl::GetFlag(FLAGS_pause_ms);
  std::vector<double> delays;
  for (uint32_t number = 0; number < absl::GetFlag(FLAGS_samples); ++number) {
    std::this_thread::sleep_for(
        milliseconds(std::uniform_int_distribution(pause, 3 * pause)(random)));
    delays.push_back(TimeOneEvent(*publisher, subscribers, number));
  }
  Report(fmt::format(R"({{"delays_ms":[{}]}})", fmt::join(delays, ",")));
}

void Idle(const Workload&, Subscribers& subscribers) {
  for (const Time end = Deadline(); Clock::now() < end;) subscribers.Poll(milliseconds(100));
}

struct LoadMode {
  std::string_view name;
  void (*run)(const Workload&, Subscribers&);
  EventSource source = EventSource::kBackend;
};

constexpr auto kModes = std::to_array<LoadMode>({
    {"saturate", Saturate},
    {"paced", Paced},
    {"publish", Unary<UnaryWork::kPublish>, EventSource::kCalls},
    {"empty", Unary<UnaryWork::kHealthCheck>},
    {"logout", Unary<UnaryWork::kLogout>},
    {"visit", Visits},
    {"restart", Restart},
    {"rooms", Rooms, EventSource::kMembers},
    {"crowd", Crowd, EventSource::kPresence},
    {"quiet", Quiet},
    {"idle", Idle},
});

void Run() {
  const std::string peer = absl::GetFlag(FLAGS_peer);
  const auto* mode = std::ranges::find(kModes, absl::GetFlag(FLAGS_mode), &LoadMode::name);
  if (mode == kModes.end()) throw std::invalid_argument("unknown --mode");
  const Workload workload{
      .peer = peer == "bun"    ? SystemUnderTest::kBun
              : peer == "nats" ? SystemUnderTest::kNats
                               : SystemUnderTest::kBelfry,
      .subscribe_at = absl::GetFlag(FLAGS_subscribe_at),
      .publish_at = absl::GetFlag(FLAGS_publish_at),
      .api_key = absl::GetFlag(FLAGS_api_key),
      .jwt_secret = absl::GetFlag(FLAGS_jwt_secret),
      .name = absl::GetFlag(FLAGS_name),
      .topics = absl::GetFlag(FLAGS_topics),
      .sockets_per_topic = absl::GetFlag(FLAGS_sockets_per_topic),
      .topics_per_socket = absl::GetFlag(FLAGS_topics_per_socket),
      .body_bytes = absl::GetFlag(FLAGS_body_bytes),
      .source = mode->source,
      .binary = absl::GetFlag(FLAGS_binary),
      .like_browsers = mode->run == Restart,
  };
  const Time start = Clock::now();
  Subscribers subscribers(workload);
  Report(fmt::format(R"({{"signed_in_after":{}}})", Seconds(Clock::now() - start).count()));
  mode->run(workload, subscribers);
}

}  // namespace
}  // namespace belfry::bench

int main(int argc, char** argv) {
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  absl::ParseCommandLine(argc, argv);
  belfry::RaiseFileLimit();
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  try {
    belfry::bench::Run();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
  return 0;
}
