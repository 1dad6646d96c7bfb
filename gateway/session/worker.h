#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "common/net/http_server.h"
#include "gateway/fanout/pacer.h"
#include "gateway/link/link.h"
#include "gateway/session/message_reader.h"
#include "gateway/session/metrics.h"
#include "gateway/session/session.h"

namespace belfry {

class Connection;

struct WorkerOptions {
  SessionOptions session;
  Duration keepalive{};
  Duration write_timeout{};
  // The workers share these two equally.
  size_t max_handshakes = 0;
  size_t max_mailbox_total = 0;
  uint64_t count = 1;  // Of workers. A connection's number, modulo this, names its worker.
};

// A thread and the sockets that live on it. It works in turns: it runs the handlers that are ready,
// takes in what the link has brought, and then writes to each socket once.
class Worker {
 public:
  // How a socket asked to be served.
  struct Terms {
    std::string subprotocol;
    bool gaps = false;
  };

  using Answer = std::function<void(const v1::Down&)>;

  Worker(const WorkerOptions& options, uint64_t index, Link& link, SocketMetrics& metrics);
  ~Worker();  // Call Stop first.

  // For any thread.
  Executor executor() { return io_.get_executor(); }
  void OnLinkEvent(const Link::Event& event);
  // Opens no more sockets, and closes those it has with 1012, evenly over `time`.
  void Drain(Duration time);
  bool drained() const { return drained_; }
  // Closes every socket with 1012. The thread ends once they have gone, or after two seconds.
  void Stop();
  void Join() { thread_.join(); }

  // The rest is for the worker's own thread.

  // Sends the broker a question. `answer` is called once, with REFUSAL_UNAVAILABLE if the broker
  // is away or takes 5 s. If it is told `opened`, it must call Adopt.
  void Ask(v1::Up question, Answer answer);
  void Adopt(const v1::Down& opened, Upgrade upgrade, const Terms& terms);

  // `done` is called on this thread.
  void CallInbox(v1::InboxCall call, GrpcClient::Done<v1::InboxAnswer> done);

  // From the last link; empty before the first.
  const std::optional<v1::BrokerHello>& broker() const { return broker_; }

  const std::shared_ptr<Lobby>& lobby() const { return lobby_; }

  // For connections.
  const WorkerOptions& options() const { return options_; }
  SessionHost& host() { return host_; }
  Pacer& pacer() { return pacer_; }
  ReaderPool& readers() { return readers_; }
  void NoteProgress() { link_.NoteProgress(); }
  void MarkForReview(Connection& connection) { marked_.push_back(&connection); }
  size_t& mailbox_bytes() { return mailbox_bytes_; }
  // Sheds the sockets that are furthest behind, if all mailboxes together hold too much.
  void LimitMailboxes();
  void CountClose(CloseReason reason) {
    metrics_.closes.at(static_cast<size_t>(reason))->Increment();
  }

 private:
  struct Question {
    Answer answer;
    Timer timer;
  };

  void Run();
  void Turn(Time now);
  void TakeIn();
  // These return false if the turn filled up before the event was finished.
  bool Take(const Link::Linked& linked, Now now);
  bool Take(const Link::Lost& lost, Now now);
  bool Take(const Link::Items& items, Now now);
  bool Publish(const v1::Publication& publication, v1::Receipt* receipt);
  void Route(const v1::Down& item, Now now);
  void GiveUpOn(uint64_t number);
  void CloseInTurn(std::vector<uint64_t> numbers, Time next, Duration interval);
  void Report();

  WorkerOptions options_;
  Link& link_;
  SocketMetrics& metrics_;
  std::shared_ptr<Lobby> lobby_;
  asio::io_context io_{1};
  SessionHost host_;
  Pacer pacer_;
  ReaderPool readers_{io_.get_executor()};

  std::deque<Link::Event> incoming_;
  int next_item_ = 0;                                    // In the first of `incoming_`.
  int next_topic_ = 0;                                   // In that item.
  absl::flat_hash_map<uint64_t, uint64_t> newest_from_;  // Sequences, by origin.
  std::deque<v1::Receipt> receipts_;                     // To send after the next flush.
  bool receipt_unfinished_ = false;  // The last of them is for an item that is partly done.
  uint64_t epoch_ = 0;
  std::optional<v1::BrokerHello> broker_;

  uint64_t last_number_;
  absl::node_hash_map<uint64_t, Question> questions_;
  absl::flat_hash_map<uint64_t, std::shared_ptr<Connection>> connections_;
  std::vector<Connection*> marked_;
  std::vector<uint64_t> finished_;  // To destroy after the next flush.
  size_t mailbox_bytes_ = 0;
  size_t reported_mailbox_bytes_ = 0;
  std::vector<Time> published_at_;  // Of the batches that this turn has finished.
  Timer drain_timer_{io_};
  bool draining_ = false;
  std::atomic<bool> drained_ = false;
  Time stop_at_ = kNever;
  std::jthread thread_;
};

}  // namespace belfry
