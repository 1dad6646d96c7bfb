#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "belfry/v1/link.pb.h"
#include "common/net/net.h"
#include "gateway/fanout/pacer.h"
#include "gateway/link/link.h"
#include "gateway/session/session_host.h"
#include "gateway/worker/connection_table.h"
#include "gateway/worker/metrics.h"

namespace belfry {

struct WorkerOptions {
  SessionOptions session;
  Duration keepalive{};
  Duration write_timeout{};
  // The limit on all of the gateway's mailboxes together. Each worker gets an equal part.
  size_t max_mailbox_total = 0;
  // The number of workers. A connection's number, modulo this, is the index of its worker.
  uint64_t count = 1;
};

// A thread, and the connections that live on it. It works in turns: it runs the I/O handlers that
// are ready, takes in what the link has brought, and then writes to each connection once. It knows
// no framing: each connection brings its own transport and frame encoder. Every session speaks
// JSON-RPC.
class Worker {
 public:
  using AnswerHandler = std::function<void(const v1::Down&)>;

  // Starts the thread. Call Stop before destroying the worker.
  Worker(const WorkerOptions& options, uint64_t index, Link& link, SocketMetrics& metrics);

  // The methods from here to Join may be called on any thread.

  Executor executor() { return io_.get_executor(); }
  // Queues an event from the link for a later turn.
  void OnLinkEvent(const LinkEvent& event);
  // Refuses new sockets, and closes the open ones with 1012, spread evenly over `time`.
  void Drain(Duration time);
  bool drained() const { return drained_; }
  // Closes every socket with 1012. The thread ends once they have gone, or after two seconds.
  void Stop();
  void Join() { thread_.join(); }

  // The other methods must be called on the worker's own thread.

  // Sends the broker a `mint_ticket` or an `open`. `on_answer` is called once, and gets
  // REFUSAL_UNAVAILABLE if there is no link or the broker takes 5 s. If it gets `opened`, it must
  // call Adopt before it returns.
  void Ask(v1::Up question, AnswerHandler on_answer);

  // Starts serving the socket that the broker has recorded in `opened`. `gaps` says whether the
  // client understands rt.gap. Pass the same `encoder` for all of a protocol's connections.
  void Adopt(const v1::Down& opened, bool gaps, std::shared_ptr<ClientTransport> transport,
             FrameEncoder& encoder);

  // Does what Link::CallInbox does, but calls `done` on this thread.
  void CallInbox(v1::InboxCall call, Duration timeout, InboxClient::Done done);

  // Returns the hello of the current or last broker, or nothing before the first link.
  const std::optional<v1::BrokerHello>& broker() const { return broker_; }
  // Returns the size of the largest message that a client may send, which depends on the broker.
  size_t max_message_bytes() const;
  MailboxBudget mailbox_budget() { return connections_.mailbox_budget(); }
  const WorkerOptions& options() const { return options_; }

 private:
  struct OpenQuestion {
    AnswerHandler on_answer;
    Timer timer;
  };

  void Run();
  void Turn(Time now);
  void TakeIn();
  // These return false if the turn filled up before the event was finished.
  bool Take(const LinkEstablished& link, Now now);
  bool Take(const LinkLost& lost, Now now);
  bool Take(const LinkItems& items, Now now);
  bool Publish(const v1::Publication& publication, v1::Receipt* receipt);
  void HandleControlItem(const v1::Down& item, Now now);
  void GiveUpOn(uint64_t number);
  void CloseGradually(std::vector<uint64_t> numbers, Time next, Duration interval);
  void UpdateMetrics();

  WorkerOptions options_;
  Link& link_;
  SocketMetrics& metrics_;
  asio::io_context io_{1};
  SessionHost host_;
  Pacer pacer_;
  ConnectionTable connections_;

  std::deque<LinkEvent> incoming_;
  // Where to go on in the first event of `incoming_`, if a full turn has interrupted it.
  int next_item_ = 0;
  int next_topic_ = 0;
  // The highest sequence number seen from each originating broker, so that repeats are skipped.
  absl::flat_hash_map<uint64_t, uint64_t> newest_from_;
  std::deque<v1::Receipt> receipts_;  // The receipts to send after the next flush.
  bool receipt_unfinished_ = false;   // Whether the last one is for an item that is partly done.
  std::vector<Time> published_at_;  // When the broker queued each message that this turn finished.
  uint64_t epoch_ = 0;
  std::optional<v1::BrokerHello> broker_;

  uint64_t last_number_;  // The number of the last question. An `open` passes it on to its socket.
  absl::node_hash_map<uint64_t, OpenQuestion> questions_;
  Timer drain_timer_{io_};
  bool draining_ = false;
  std::atomic<bool> drained_ = false;
  Time stop_at_ = kNever;
  std::jthread thread_;
};

}  // namespace belfry
