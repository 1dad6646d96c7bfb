#include "gateway/link/link.h"

#include <grpcpp/create_channel.h>
#include <spdlog/spdlog.h>
#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/random/random.h"
#include "common/protocol/link_terms.h"
#include "common/runtime/process.h"
#include "gateway/link/broker_stream.h"

namespace belfry {
namespace {

std::shared_ptr<grpc::ChannelCredentials> Credentials(const LinkOptions& options) {
  if (!options.tls) return grpc::InsecureChannelCredentials();
  if (!options.certificate) return grpc::SslCredentials({});
  const Certificate::Pem pem = options.certificate->Current()->pem;
  return grpc::SslCredentials({pem.authority, pem.key, pem.chain});
}

std::shared_ptr<grpc::Channel> NewChannel(const LinkOptions& options, const std::string& target) {
  grpc::ChannelArguments arguments;
  // A channel that shares nothing has no backoff to sit out, and looks the name up afresh.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // Credit is the flow control here. gRPC's own would only add pings in front of events.
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, kLinkWindow);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 1 << 20);
  arguments.SetMaxReceiveMessageSize(-1);
  return grpc::CreateCustomChannel(target, Credentials(options), arguments);
}

}  // namespace

Link::Link(LinkOptions options, Metrics& metrics)
    : options_(std::move(options)),
      loop_(std::make_unique<grpc::CompletionQueue>()),
      finder_(loop_, options_.targets, std::bind_front(NewChannel, std::cref(options_)),
              options_.key, options_.boot_id),
      inbox_(loop_, [this] { return linked() ? &stream_->unary_client() : nullptr; }) {
  if (options_.certificate) options_.certificate->Expose(metrics, "link");
  metrics.AddReading("belfry_gateway_linked", "1 while it has a link to a broker.",
                     [this] { return ready_until_.load() == kNever ? 1 : 0; });
}

Link::~Link() { Stop(); }

void Link::Start(std::vector<EventHandler> workers) {
  workers_ = std::move(workers);
  ScheduleRebalance();
  loop_.Every(kLinkBeat, [this] {
    if (stream_) stream_->Beat(joined_);
  });
  loop_.Post([this] { Connect(); });
  loop_.Start();
}

void Link::Stop() {
  loop_.Post([this] {
    stopping_ = true;
    workers_.clear();
    finder_.Cancel();
    if (stream_) std::exchange(stream_, nullptr)->Cancel("stopping");
  });
  loop_.Stop();
  inbox_.Clear();
}

void Link::Send(uint64_t epoch, std::string items) {
  loop_.Post([this, epoch, items = std::move(items)] {
    if (epoch == epoch_ && linked()) stream_->Send(items);
  });
}

void Link::CallInbox(v1::InboxCall call, Duration timeout, InboxClient::Done done) {
  loop_.Post([this, call = std::move(call), timeout, done = std::move(done)] {
    inbox_.Send(call, timeout, done);
  });
}

absl::Status Link::Readiness() const {
  if (Clock::now() < ready_until_.load()) return absl::OkStatus();
  return absl::UnavailableError("no link to the broker; the log says why");
}

bool Link::linked() const { return stream_ && stream_->linked(); }

void Link::Connect() {
  if (stopping_) return;
  if (const std::string& only = options_.targets.front();
      options_.targets.size() == 1 && !joined_) {
    return OpenStream({only, NewChannel(options_, only)});
  }
  finder_.FindBest([this](const absl::StatusOr<BrokerCandidate>& broker) {
    broker.ok() ? OpenStream(*broker) : Retry(std::string(broker.status().message()));
  });
}

void Link::OpenStream(const BrokerCandidate& broker) {
  v1::GatewayHello hello;
  hello.set_protocol(kLinkProtocol);
  hello.set_version(std::string(Version()));
  hello.add_features(std::string(kJoinedFeature));
  hello.add_features(std::string(kSessionsFeature));
  hello.set_boot_id(options_.boot_id);
  hello.set_attempt(++attempts_);
  hello.set_window(kLinkWindow);
  hello.set_max_connections_per_user(options_.max_connections_per_user);
  hello.set_workers(workers_.size());
  stream_ = std::make_shared<BrokerStream>(
      loop_, broker, options_.key, progress_,
      BrokerStream::StreamCallbacks{
          .on_linked = std::bind_front(&Link::OnLinked, this),
          .on_items = [this](LinkItems items) { Announce(std::move(items)); },
          .on_ended = std::bind_front(&Link::OnEnded, this),
      });
  stream_->Start(hello);
}

void Link::OnLinked(const v1::BrokerHello& hello) {
  if (stopping_) return;
  spdlog::info("linked to the broker at {}", stream_->broker().target);
  joined_ = std::ranges::count(hello.features(), kJoinedFeature) > 0;
  Announce(LinkEstablished{++epoch_, hello});
  ready_until_ = kNever;
}

void Link::OnEnded(const std::string& why) {
  if (stopping_) return;
  const std::shared_ptr<BrokerStream> ended = std::exchange(stream_, nullptr);
  finder_.Cancel();
  if (!ended->linked()) return Retry(fmt::format("{}: {}", ended->broker().target, why));
  spdlog::warn("lost the link to the broker: {}", why);
  ready_until_ = Clock::now() + kMaxLinkOutage;
  backoff_.Reset();
  last_failure_.clear();
  Announce(LinkLost{});
  const std::optional<BrokerCandidate> next = std::exchange(moving_to_, std::nullopt);
  next ? OpenStream(*next) : Retry({});
}

void Link::Retry(const std::string& failure) {
  if (std::exchange(last_failure_, failure) != failure) {
    spdlog::warn("cannot link to the broker at {}", failure);
  }
  loop_.After(backoff_.Next() * absl::Uniform(absl::BitGen(), 50, 150) / 100,
              [this] { Connect(); });
}

// Gateways look for a better broker at random times, so that they move one by one, and each sees
// the effect of the last one's move.
void Link::ScheduleRebalance() {
  loop_.After(std::chrono::milliseconds(absl::Uniform(absl::BitGen(), 3000, 9000)), [this] {
    ScheduleRebalance();
    if (!joined_ || !linked()) return;
    // The search is cancelled if the stream ends first.
    finder_.FindBetterThan(stream_->broker(), [this](const BrokerCandidate& better) {
      moving_to_ = better;
      stream_->Cancel("moving to one that is healthier or less busy");
    });
  });
}

void Link::Announce(const LinkEvent& event) const {
  for (const EventHandler& worker : workers_) worker(event);
}

}  // namespace belfry
