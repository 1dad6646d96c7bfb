#include "gateway/worker/worker.h"

#include <algorithm>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <utility>
#include <variant>

#include "common/protocol/link_terms.h"

namespace belfry {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr size_t kEnvelopeBytes = 4096;  // The room in a client's message beyond its body.

v1::Down UnavailableAnswer() {
  v1::Down item;
  item.set_refused(v1::REFUSAL_UNAVAILABLE);
  return item;
}

}  // namespace

Worker::Worker(const WorkerOptions& options, uint64_t index, Link& link, SocketMetrics& metrics)
    : options_(options),
      link_(link),
      metrics_(metrics),
      host_(options.session),
      connections_({options.keepalive, options.write_timeout, host_, pacer_, link.progress()},
                   options.max_mailbox_total / options.count, metrics),
      last_number_(index),
      thread_([this] { Run(); }) {}

void Worker::OnLinkEvent(const LinkEvent& event) {
  asio::post(io_, [this, copy = event]() mutable {
    // A new link is taken at once, so that no request which follows the gateway's readiness finds
    // the worker unlinked.
    const auto* linked = std::get_if<LinkEstablished>(&copy);
    if (linked != nullptr && incoming_.empty() && Take(*linked, Now::Read())) return;
    incoming_.push_back(std::move(copy));
  });
}

void Worker::Drain(Duration time) {
  asio::post(io_, [this, time] {
    draining_ = true;
    std::vector<uint64_t> numbers;
    connections_.ForEachSession([&](Session& session) { numbers.push_back(session.number()); });
    const Duration interval = time / std::max<int64_t>(1, std::ssize(numbers));
    CloseGradually(std::move(numbers), Clock::now(), interval);
  });
}

void Worker::CloseGradually(std::vector<uint64_t> numbers, Time next, Duration interval) {
  for (; !numbers.empty() && next <= Clock::now(); next += interval, numbers.pop_back()) {
    Connection* connection = connections_.Find(numbers.back());
    if (connection != nullptr) connection->MutableSession().End(CloseReason::kShutdown);
  }
  if (numbers.empty()) return;
  drain_timer_.expires_at(next);
  drain_timer_.async_wait([this, numbers = std::move(numbers), next, interval](ErrorCode) mutable {
    CloseGradually(std::move(numbers), next, interval);
  });
}

void Worker::Stop() {
  asio::post(io_, [this] {
    draining_ = true;
    stop_at_ = std::min(stop_at_, Clock::now() + seconds(2));
    connections_.ForEachSession([](Session& session) { session.End(CloseReason::kShutdown); });
  });
}

void Worker::Ask(v1::Up question, AnswerHandler on_answer) {
  if (!host_.linked || (draining_ && question.has_open())) return on_answer(UnavailableAnswer());
  const uint64_t number = last_number_ += options_.count;
  host_.ToBroker(number, std::move(question));
  OpenQuestion& asked =
      questions_.emplace(number, OpenQuestion{std::move(on_answer), Timer(executor(), kAnswerTime)})
          .first->second;
  asked.timer.async_wait([this, number](ErrorCode cancelled) {
    if (!cancelled) GiveUpOn(number);
  });
}

void Worker::CallInbox(v1::InboxCall call, Duration timeout, InboxClient::Done done) {
  // The callback holds an HTTP connection, which must be destroyed on this thread. So the link's
  // thread moves the callback back here, and keeps no copy.
  const auto held = std::make_shared<InboxClient::Done>(std::move(done));
  link_.CallInbox(std::move(call), timeout, [this, held](const auto& answer) {
    asio::post(io_, std::bind_front(std::exchange(*held, nullptr), answer));
  });
}

size_t Worker::max_message_bytes() const {
  return broker_ ? broker_->max_event_bytes() + kEnvelopeBytes : 0;
}

void Worker::GiveUpOn(uint64_t number) {
  const auto question = questions_.extract(number);
  if (question.empty()) return;
  // The broker may yet record the socket.
  host_.Release(number, CloseReason::kBrokerUnavailable);
  question.mapped().on_answer(UnavailableAnswer());
}

void Worker::Adopt(const v1::Down& opened, bool gaps, std::shared_ptr<ClientTransport> transport,
                   FrameEncoder& encoder) {
  Connection& connection = connections_.Add(opened, gaps, std::move(transport), encoder);
  if (draining_) connection.MutableSession().End(CloseReason::kShutdown);
}

void Worker::Run() {
  const auto keep_running = asio::make_work_guard(io_);
  Duration last_turn{};
  while (stop_at_ == kNever || (!connections_.empty() && Clock::now() < stop_at_)) {
    if (host_.fanout.empty() && !connections_.has_work() && !host_.backlogs.releasable()) {
      const Time wake = std::min(stop_at_, incoming_.empty() ? kNever : pacer_.next_turn());
      wake == kNever ? io_.run_one() : io_.run_one_until(std::max(wake, Clock::now()));
    }
    // The more that is read before a turn, the fewer sends it takes to pass it on. But however
    // much clients send, a third of the time is left for turns.
    const Time limit = Clock::now() + std::max<Duration>(2 * last_turn, milliseconds(1));
    while (io_.poll_one() > 0 && Clock::now() < limit) {
    }
    const Time start = Clock::now();
    Turn(start);
    last_turn = Clock::now() - start;
  }
}

void Worker::Turn(Time now) {
  if (!incoming_.empty() && now >= pacer_.next_turn()) {
    pacer_.StartTurn(now);
    TakeIn();
  }
  while (const std::optional<uint64_t> number = host_.backlogs.Release()) {
    if (Connection* connection = connections_.Find(*number)) connection->HandleHeldMessage();
  }
  host_.fanout.Flush();
  for (; receipts_.size() > (receipt_unfinished_ ? 1 : 0); receipts_.pop_front()) {
    v1::Up item;
    *item.mutable_receipt() = receipts_.front();
    host_.ToBroker(0, std::move(item));
  }
  connections_.EndTurn();
  while (!host_.outgoing.empty()) link_.Send(epoch_, host_.outgoing.Pop().bytes);
  UpdateMetrics();
  if (draining_) drained_ = connections_.empty();
}

void Worker::UpdateMetrics() {
  const auto [deliveries, drops, gaps] = host_.fanout.TakeCounts();
  if (deliveries > 0) metrics_.deliveries.Increment(static_cast<double>(deliveries));
  if (drops > 0) metrics_.drops.Increment(static_cast<double>(drops));
  if (gaps > 0) metrics_.gaps.Increment(static_cast<double>(gaps));
  for (const Time published : published_at_) {
    if (deliveries > 0)
      metrics_.publish_to_send.Observe(
          std::chrono::duration<double>(Clock::now() - published).count());
  }
  published_at_.clear();
}

void Worker::TakeIn() {
  link_.progress().Set();
  const Now now = Now::Read();
  const auto take = [&](const auto& event) { return Take(event, now); };
  while (!incoming_.empty() && std::visit(take, incoming_.front())) incoming_.pop_front();
}

bool Worker::Take(const LinkEstablished& link, Now) {
  epoch_ = link.epoch;
  broker_ = link.hello;
  host_.linked = true;
  connections_.ForEachSession([](Session& session) { session.OnLinked(); });
  return true;
}

bool Worker::Take(const LinkLost&, Now now) {
  host_.linked = false;
  host_.outgoing = {};
  // A new broker numbers receipts from the start again, so these must confirm nothing. They cannot
  // be erased, because the Fanout still points at them.
  for (v1::Receipt& receipt : receipts_) receipt.set_id(0);
  for (const auto& [number, question] : std::exchange(questions_, {})) {
    question.on_answer(UnavailableAnswer());
  }
  connections_.ForEachSession([&](Session& session) { session.OnLinkLost(now); });
  return true;
}

bool Worker::Take(const LinkItems& items, Now now) {
  for (; next_item_ < items.response->items_size(); ++next_item_) {
    if (host_.fanout.full()) return false;
    const v1::Down& item = items.response->items(next_item_);
    if (item.receipt() != 0 && next_topic_ == 0) receipts_.emplace_back().set_id(item.receipt());
    if (!item.has_publication()) {
      HandleControlItem(item, now);
    } else if (!Publish(item.publication(), item.receipt() == 0 ? nullptr : &receipts_.back())) {
      receipt_unfinished_ = item.receipt() != 0;
      return false;
    }
    receipt_unfinished_ = false;
  }
  next_item_ = 0;
  published_at_.push_back(items.queued_at);
  return true;
}

bool Worker::Publish(const v1::Publication& publication, v1::Receipt* receipt) {
  if (publication.origin() != 0 && next_topic_ == 0) {
    uint64_t& newest = newest_from_[publication.origin()];
    if (publication.sequence() <= newest) return true;
    newest = publication.sequence();
  }
  Connection* excluded = nullptr;
  if (publication.excluded_gateway() == options_.session.boot_id) {
    excluded = connections_.Find(publication.excluded_connection());
  }
  for (; next_topic_ < publication.topics_size(); ++next_topic_) {
    if (host_.fanout.full()) return false;
    host_.fanout.Publish(publication, publication.topics(next_topic_), excluded, receipt);
  }
  next_topic_ = 0;
  return true;
}

// Every worker sees every item, and passes over those for the others' sockets.
void Worker::HandleControlItem(const v1::Down& item, Now now) {
  if (item.has_missed() && item.missed().empty()) {
    return connections_.ForEachSession([&](Session& session) { session.OnGap({}, now); });
  }
  if (item.has_missed() || item.has_members_changed()) {
    const std::string& topic = item.has_missed() ? item.missed() : item.members_changed();
    for (Recipient* holder : host_.fanout.HoldersOf(topic, /*with_guests=*/item.has_missed())) {
      static_cast<Connection*>(holder)->MutableSession().OnGap(topic, now);
    }
    return;
  }
  if (Connection* connection = connections_.Find(item.connection())) {
    return connection->MutableSession().OnBroker(item, now);
  }
  if (const auto question = questions_.extract(item.connection()))
    question.mapped().on_answer(item);
}

}  // namespace belfry
