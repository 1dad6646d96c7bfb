#include "gateway/link/link.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <spdlog/spdlog.h>
#include <algorithm>

#include "absl/random/random.h"
#include "common/rpc/item_queue.h"
#include "common/protocol/link_terms.h"
#include "common/runtime/process.h"
#include "common/rpc/wire.h"

namespace belfry {
namespace {

using std::chrono::milliseconds;

// About a fifth of a second of one core's fan-out. With less, thousands of busy sockets get so
// little in each turn that most of the time goes into sends.
constexpr uint64_t kWindow = uint64_t{16} << 20;
// Credit goes with each heartbeat, and early once there is this much.
constexpr uint64_t kEarlyCredit = kWindow / 8;
// With another broker to go to, a silent one is given up sooner.
constexpr milliseconds kJoinedSilence{1200};
constexpr size_t kMaxQueuedBytes = size_t{256} << 20;

std::shared_ptr<grpc::ChannelCredentials> Credentials(const Link::Options& options) {
  if (!options.tls) return grpc::InsecureChannelCredentials();
  if (!options.certificate) return grpc::SslCredentials({});
  const Certificate::Pem pem = options.certificate->Current()->pem;
  return grpc::SslCredentials({pem.authority, pem.key, pem.chain});
}

std::shared_ptr<grpc::Channel> NewChannel(const Link::Options& options, const std::string& target) {
  grpc::ChannelArguments arguments;
  // A channel that shares nothing has no backoff to sit out, and looks the name up afresh.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // Credit is the flow control here. gRPC's own would only add pings in front of events.
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, kWindow);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 1 << 20);
  arguments.SetMaxReceiveMessageSize(-1);
  return grpc::CreateCustomChannel(target, Credentials(options), arguments);
}

}  // namespace

// One call, from dialling to its end.
class Link::Attempt : public std::enable_shared_from_this<Attempt> {
 public:
  Attempt(Link& link, const Scout::Found& broker)
      : link_(link),
        target_(broker.target),
        stub_(broker.channel),
        calls_(link.loop_, broker.channel, link.options_.key) {}

  const std::string& target() const { return target_; }

  // Null until the broker has answered. Its calls end with the attempt.
  GrpcClient* calls() { return linked_ ? &calls_ : nullptr; }

  void Start() {
    v1::Up item;
    v1::GatewayHello& hello = *item.mutable_hello();
    hello.set_protocol(kLinkProtocol);
    hello.set_version(std::string(Version()));
    hello.add_features(std::string(kJoinedFeature));
    hello.add_features(std::string(kUserLimitsFeature));
    hello.set_boot_id(link_.options_.boot_id);
    hello.set_attempt(++link_.attempts_);
    hello.set_window(kWindow);
    hello.set_max_connections_per_user(link_.options_.max_connections_per_user);
    hello.set_workers(link_.listeners_.size());
    queue_.Push(item);

    context_.AddMetadata("authorization", "Bearer " + link_.options_.key);
    stream_ = stub_.PrepareCall(&context_, "/belfry.v1.Link/Connect", link_.loop_.queue());
    writing_ = true;
    stream_->StartCall(Loop::Tag([this, self = shared_from_this()](bool ok) {
      if (!ok) return Finish();
      OnWritten(ok);
      Read();
    }));
  }

  void Send(std::string_view items) {
    queue_.Push(items);
    if (queue_.bytes() > kMaxQueuedBytes) return Cancel("the broker is not reading");
    Write();
  }

  void Beat() {
    const Duration limit = link_.joined_ ? kJoinedSilence : kLinkSilence;
    if (++silent_beats_ > limit / kLinkBeat) return Cancel("the broker has gone silent");
    if (linked_) SendCredit();
  }

  void Cancel(std::string why) {
    why_ = std::move(why);
    context_.TryCancel();
  }

 private:
  void Read() {
    stream_->Read(&incoming_, Loop::Tag([this, self = shared_from_this()](bool ok) {
      if (!ok) return Finish();
      silent_beats_ = 0;
      const auto items = Decode<v1::ConnectResponse>(incoming_);
      if (!items) {
        Cancel("the broker sent a malformed message");
        return Finish();
      }
      if (!items->items().empty()) Receive(items);
      Read();
    }));
  }

  void Receive(const std::shared_ptr<const v1::ConnectResponse>& items) {
    if (!std::exchange(linked_, true)) {
      spdlog::info("linked to the broker at {}", target_);
      link_.joined_ = std::ranges::count(items->items(0).hello().features(), kJoinedFeature) > 0;
      link_.Announce(Linked{++link_.epoch_, items->items(0).hello()});
      link_.ready_until_ = kNever;
    }
    // The last worker to finish runs this, so it touches only what is safe on any thread.
    const auto on_finished = [items, finished = finished_, weak = weak_from_this(),
                              &loop = link_.loop_](const v1::ConnectResponse*) {
      const uint64_t before = finished->fetch_add(items->weight());
      const bool plenty = before < kEarlyCredit && before + items->weight() >= kEarlyCredit;
      if (!plenty && !items->credit_at_once()) return;
      loop.Post([weak] {
        if (const auto self = weak.lock()) self->SendCredit();
      });
    };
    link_.Announce(Items{{items.get(), on_finished},
                         Clock::now() - std::chrono::microseconds(items->waited_micros())});
  }

  void SendCredit() {
    v1::Up item;
    item.mutable_credit()->set_weight(finished_->exchange(0));
    item.mutable_credit()->set_working(link_.working_.exchange(false));
    queue_.Push(item);
    Write();
  }

  void Write() {
    if (writing_ || finishing_ || queue_.empty()) return;
    writing_ = true;
    stream_->Write(ToBuffer(queue_.Pop().bytes),
                   Loop::Tag([self = shared_from_this()](bool ok) { self->OnWritten(ok); }));
  }

  void OnWritten(bool ok) {
    if (!ok) return;  // The read fails too, and ends the call.
    writing_ = false;
    Write();
  }

  void Finish() {
    finishing_ = true;
    stream_->Finish(&status_, Loop::Tag([this, self = shared_from_this()](bool) {
      link_.OnEnded(linked_, why_.empty() ? status_.error_message() : why_);
    }));
  }

  Link& link_;
  const std::string target_;
  grpc::GenericStub stub_;
  GrpcClient calls_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
  grpc::ByteBuffer incoming_;
  grpc::Status status_;
  ItemQueue queue_;
  // Weight that the workers have finished and the broker has not heard of.
  std::shared_ptr<std::atomic<uint64_t>> finished_ = std::make_shared<std::atomic<uint64_t>>(0);
  std::string why_;
  int silent_beats_ = 0;
  bool linked_ = false;
  bool writing_ = false;
  bool finishing_ = false;
};

Link::Link(Options options, Metrics& metrics)
    : options_(std::move(options)),
      loop_(std::make_unique<grpc::CompletionQueue>()),
      scout_(loop_, options_.targets, std::bind_front(NewChannel, std::cref(options_)),
             options_.key, options_.boot_id) {
  if (options_.certificate) options_.certificate->Expose(metrics, "link");
  metrics.AddReading("belfry_gateway_linked", "1 while it has a link to a broker.",
                     [this] { return ready_until_.load() == kNever ? 1 : 0; });
}

Link::~Link() { Stop(); }

void Link::Start(std::vector<Listener> listeners) {
  listeners_ = std::move(listeners);
  LookAroundLater();
  loop_.Every(kLinkBeat, [this] {
    if (attempt_) attempt_->Beat();
  });
  loop_.Post([this] { Connect(); });
  loop_.Start();
}

void Link::Stop() {
  loop_.Post([this] {
    stopping_ = true;
    listeners_.clear();
    scout_.Cancel();
    if (attempt_) std::exchange(attempt_, nullptr)->Cancel("stopping");
  });
  loop_.Stop();
}

void Link::Send(uint64_t epoch, std::string items) {
  loop_.Post([this, epoch, items = std::move(items)] {
    if (epoch == epoch_ && ready_until_.load() == kNever && attempt_) attempt_->Send(items);
  });
}

void Link::CallInbox(v1::InboxCall call, GrpcClient::Done<v1::InboxAnswer> done) {
  loop_.Post([this, call = std::move(call), done = std::move(done)] {
    if (inbox_calls_.Submit(call.caller().who().user(),
                            std::bind_front(&Link::StartInboxCall, this, call, done))) {
      return;
    }
    const auto refusal = std::make_shared<v1::InboxAnswer>();
    refusal->set_refused(v1::REFUSAL_RATE_LIMITED);
    done(refusal);
  });
}

void Link::StartInboxCall(const v1::InboxCall& call,
                          const GrpcClient::Done<v1::InboxAnswer>& done) {
  const auto finish = [this, user = call.caller().who().user()] {
    loop_.Post([this, user] { inbox_calls_.Finish(user); });
  };
  const GrpcClient::Done<v1::InboxAnswer> on_answer = [finish, done](const auto& answer) {
    if (!answer.ok()) {
      finish();
      return done(answer);
    }
    // The call keeps its turn until a worker has dealt with the page, and let go of it.
    done(std::shared_ptr<const v1::InboxAnswer>(answer->get(),
                                                [finish, page = *answer](auto*) { finish(); }));
  };
  GrpcClient* calls = attempt_ ? attempt_->calls() : nullptr;
  if (calls == nullptr) return on_answer(absl::UnavailableError("no link to the broker"));
  // Marking all takes as long as the inbox is large.
  const Duration timeout = call.has_mark_all_read() ? std::chrono::minutes(5) : 2 * kAnswerTime;
  calls->Call<v1::InboxAnswer>("/belfry.v1.Link/CallInbox", call, timeout, on_answer);
}

absl::Status Link::Readiness() const {
  if (Clock::now() < ready_until_.load()) return absl::OkStatus();
  return absl::UnavailableError("no link to the broker; the log says why");
}

void Link::Connect() {
  if (stopping_) return;
  if (const std::string& only = options_.targets.front();
      options_.targets.size() == 1 && !joined_) {
    return Begin({only, NewChannel(options_, only)});
  }
  scout_.Search([this](const absl::StatusOr<Scout::Found>& broker) {
    broker.ok() ? Begin(*broker) : Retry(std::string(broker.status().message()));
  });
}

void Link::Begin(const Scout::Found& broker) {
  attempt_ = std::make_shared<Attempt>(*this, broker);
  attempt_->Start();
}

// At random times, so that gateways move one by one, each seeing what the last has done.
void Link::LookAroundLater() {
  loop_.After(milliseconds(absl::Uniform(absl::BitGen(), 3000, 9000)), [this] {
    LookAroundLater();
    if (!joined_ || !attempt_ || attempt_->calls() == nullptr) return;
    scout_.Search([this](const absl::StatusOr<Scout::Found>& other) {
      if (other.ok() && !other->load.linked()) MoveIfBetter(*other);
    });
  });
}

void Link::MoveIfBetter(const Scout::Found& other) {
  v1::ProbeRequest request;
  request.set_boot_id(options_.boot_id);
  const auto decide = [this, other, asked = std::weak_ptr(attempt_)](const auto& own) {
    if (!own.ok() || Scout::Rank(**own) <= Scout::Rank(other.load)) return;
    if (!attempt_ || asked.lock() != attempt_) return;
    moving_to_ = other;
    attempt_->Cancel("moving to one that is healthier or less busy");
  };
  attempt_->calls()->Call<v1::ProbeResponse>("/belfry.v1.Link/Probe", request, kJoinedSilence,
                                             decide);
}

void Link::OnEnded(bool was_linked, const std::string& why) {
  if (stopping_) return;
  const std::string target = std::exchange(attempt_, nullptr)->target();
  scout_.Cancel();
  if (!was_linked) return Retry(fmt::format("{}: {}", target, why));
  spdlog::warn("lost the link to the broker: {}", why);
  ready_until_ = Clock::now() + kPatience;
  backoff_ = {};
  last_failure_.clear();
  Announce(Lost{});
  const std::optional<Scout::Found> next = std::exchange(moving_to_, std::nullopt);
  next ? Begin(*next) : Retry({});
}

void Link::Retry(const std::string& failure) {
  if (std::exchange(last_failure_, failure) != failure) {
    spdlog::warn("cannot link to the broker at {}", failure);
  }
  backoff_ = std::clamp<Duration>(backoff_ * 2, milliseconds(50), milliseconds(500));
  loop_.After(backoff_ * absl::Uniform(absl::BitGen(), 50, 150) / 100, [this] { Connect(); });
}

void Link::Announce(const Event& event) const {
  for (const Listener& listener : listeners_) listener(event);
}

}  // namespace belfry
