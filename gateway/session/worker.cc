#include "gateway/session/worker.h"

#include <algorithm>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>

#include "common/protocol/link_terms.h"
#include "gateway/session/connection.h"

namespace belfry {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr size_t kEnvelopeBytes = 4096;  // What a message may have beyond its body.

v1::Down Unavailable() {
  v1::Down item;
  item.set_refused(v1::REFUSAL_UNAVAILABLE);
  return item;
}

}  // namespace

Worker::Worker(const WorkerOptions& options, uint64_t index, Link& link, SocketMetrics& metrics)
    : options_(options),
      link_(link),
      metrics_(metrics),
      lobby_(std::make_shared<Lobby>(std::max<size_t>(1, options.max_handshakes / options.count),
                                     [&metrics] { metrics.abandoned_handshakes.Increment(); })),
      host_(options.session),
      last_number_(index),
      thread_([this] { Run(); }) {}

Worker::~Worker() = default;

void Worker::OnLinkEvent(const Link::Event& event) {
  asio::post(io_, [this, copy = event]() mutable {
    // At once, so that no request which follows the gateway's readiness finds it unlinked.
    const auto* linked = std::get_if<Link::Linked>(&copy);
    if (linked != nullptr && incoming_.empty() && Take(*linked, Now::Read())) return;
    incoming_.push_back(std::move(copy));
  });
}

void Worker::Drain(Duration time) {
  asio::post(io_, [this, time] {
    draining_ = true;
    std::vector<uint64_t> numbers;
    for (const auto& [number, connection] : connections_) numbers.push_back(number);
    const Duration interval = time / std::max<int64_t>(1, std::ssize(numbers));
    CloseInTurn(std::move(numbers), Clock::now(), interval);
  });
}

void Worker::CloseInTurn(std::vector<uint64_t> numbers, Time next, Duration interval) {
  for (; !numbers.empty() && next <= Clock::now(); next += interval, numbers.pop_back()) {
    const auto found = connections_.find(numbers.back());
    if (found != connections_.end()) found->second->Touch().End(CloseReason::kShutdown);
  }
  if (numbers.empty()) return;
  drain_timer_.expires_at(next);
  drain_timer_.async_wait([this, numbers = std::move(numbers), next, interval](ErrorCode) mutable {
    CloseInTurn(std::move(numbers), next, interval);
  });
}

void Worker::Stop() {
  asio::post(io_, [this] {
    draining_ = true;
    stop_at_ = std::min(stop_at_, Clock::now() + seconds(2));
    for (const auto& [number, connection] : connections_) {
      connection->Touch().End(CloseReason::kShutdown);
    }
  });
}

void Worker::Ask(v1::Up question, Answer answer) {
  if (!host_.linked || (draining_ && question.has_open())) return answer(Unavailable());
  const uint64_t number = last_number_ += options_.count;
  host_.ToBroker(number, std::move(question));
  Question& asked =
      questions_.emplace(number, Question{std::move(answer), Timer(executor(), kAnswerTime)})
          .first->second;
  asked.timer.async_wait([this, number](ErrorCode cancelled) {
    if (!cancelled) GiveUpOn(number);
  });
}

void Worker::CallInbox(v1::InboxCall call, GrpcClient::Done<v1::InboxAnswer> done) {
  link_.CallInbox(std::move(call), [this, done = std::move(done)](const auto& answer) {
    asio::post(io_, std::bind_front(done, answer));
  });
}

void Worker::GiveUpOn(uint64_t number) {
  const auto question = questions_.extract(number);
  if (question.empty()) return;
  // The broker may yet record the socket.
  host_.Release(number, CloseReason::kBrokerUnavailable);
  question.mapped().answer(Unavailable());
}

void Worker::Adopt(const v1::Down& opened, Upgrade upgrade, const Terms& terms) {
  const auto connection = std::make_shared<Connection>(*this, upgrade, opened.connection(),
                                                       opened.opened(), terms.gaps);
  connections_.emplace(opened.connection(), connection);
  connection->Accept(upgrade.request, terms.subprotocol);
  metrics_.connections.Increment();
  if (draining_) connection->Touch().End(CloseReason::kShutdown);
}

void Worker::LimitMailboxes() {
  const size_t limit = options_.max_mailbox_total / options_.count;
  if (mailbox_bytes_ <= limit) return;
  std::vector<Connection*> behind;
  for (const auto& [number, connection] : connections_) {
    if (connection->unsent_bytes() > 0) behind.push_back(connection.get());
  }
  std::ranges::sort(behind, std::greater(), &Connection::unsent_bytes);
  // Going well below the limit keeps this search rare.
  for (Connection* connection : behind) {
    if (mailbox_bytes_ > limit - limit / 8) connection->Shed();
  }
}

void Worker::Run() {
  const auto keep_running = asio::make_work_guard(io_);
  Duration last_turn{};
  while (stop_at_ == kNever || (!connections_.empty() && Clock::now() < stop_at_)) {
    if (host_.fanout.empty() && marked_.empty() && finished_.empty() &&
        !host_.backlogs.releasable()) {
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
    const auto found = connections_.find(*number);
    if (found != connections_.end()) found->second->HandleHeldMessage();
  }
  host_.fanout.Flush();
  LimitMailboxes();
  for (; receipts_.size() > (receipt_unfinished_ ? 1 : 0); receipts_.pop_front()) {
    v1::Up item;
    *item.mutable_receipt() = receipts_.front();
    host_.ToBroker(0, std::move(item));
  }
  if (!finished_.empty()) metrics_.connections.Decrement(static_cast<double>(finished_.size()));
  for (const uint64_t number : std::exchange(finished_, {})) connections_.erase(number);
  for (Connection* connection : std::exchange(marked_, {})) {
    if (!connection->Review()) finished_.push_back(connection->number());
  }
  while (!host_.outgoing.empty()) link_.Send(epoch_, host_.outgoing.Pop().bytes);
  Report();
}

void Worker::Report() {
  const auto [deliveries, drops, gaps] = host_.fanout.TakeCounts();
  if (deliveries > 0) metrics_.deliveries.Increment(static_cast<double>(deliveries));
  if (drops > 0) metrics_.drops.Increment(static_cast<double>(drops));
  if (gaps > 0) metrics_.gaps.Increment(static_cast<double>(gaps));
  if (mailbox_bytes_ != reported_mailbox_bytes_) {
    metrics_.mailbox_bytes.Increment(
        static_cast<double>(mailbox_bytes_) -
        static_cast<double>(std::exchange(reported_mailbox_bytes_, mailbox_bytes_)));
  }
  for (const Time published : published_at_) {
    if (deliveries > 0)
      metrics_.publish_to_send.Observe(
          std::chrono::duration<double>(Clock::now() - published).count());
  }
  published_at_.clear();
  if (draining_) drained_ = connections_.empty();
}

void Worker::TakeIn() {
  link_.NoteProgress();
  const Now now = Now::Read();
  const auto take = [&](const auto& event) { return Take(event, now); };
  while (!incoming_.empty() && std::visit(take, incoming_.front())) incoming_.pop_front();
}

bool Worker::Take(const Link::Linked& linked, Now) {
  epoch_ = linked.epoch;
  broker_ = linked.hello;
  readers_.set_max_message_bytes(linked.hello.max_event_bytes() + kEnvelopeBytes);
  host_.linked = true;
  for (const auto& [number, connection] : connections_) connection->Touch().OnLinked();
  return true;
}

bool Worker::Take(const Link::Lost&, Now now) {
  host_.linked = false;
  host_.outgoing = {};
  // A new broker counts receipts from the start again. Fan-out still points at these.
  for (v1::Receipt& receipt : receipts_) receipt.set_id(0);
  for (const auto& [number, question] : std::exchange(questions_, {})) {
    question.answer(Unavailable());
  }
  for (const auto& [number, connection] : connections_) connection->Touch().OnLinkLost(now);
  return true;
}

bool Worker::Take(const Link::Items& items, Now now) {
  for (; next_item_ < items.response->items_size(); ++next_item_) {
    if (host_.fanout.full()) return false;
    const v1::Down& item = items.response->items(next_item_);
    if (item.receipt() != 0 && next_topic_ == 0) receipts_.emplace_back().set_id(item.receipt());
    if (!item.has_publication()) {
      Route(item, now);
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
    const auto found = connections_.find(publication.excluded_connection());
    if (found != connections_.end()) excluded = found->second.get();
  }
  for (; next_topic_ < publication.topics_size(); ++next_topic_) {
    if (host_.fanout.full()) return false;
    host_.fanout.Publish(publication, publication.topics(next_topic_), excluded, receipt);
  }
  next_topic_ = 0;
  return true;
}

// Every worker sees every item, and passes over those for the others' sockets.
void Worker::Route(const v1::Down& item, Now now) {
  if (item.has_missed() && item.missed().empty()) {
    for (const auto& [number, connection] : connections_) connection->Touch().OnGap({}, now);
    return;
  }
  if (item.has_missed() || item.has_members_changed()) {
    const std::string& topic = item.has_missed() ? item.missed() : item.members_changed();
    for (Recipient* holder : host_.fanout.HoldersOf(topic, /*with_guests=*/item.has_missed())) {
      static_cast<Connection*>(holder)->Touch().OnGap(topic, now);
    }
    return;
  }
  if (const auto found = connections_.find(item.connection()); found != connections_.end()) {
    return found->second->Touch().OnBroker(item, now);
  }
  if (const auto question = questions_.extract(item.connection())) question.mapped().answer(item);
}

}  // namespace belfry
