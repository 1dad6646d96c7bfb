#include "broker/cluster/transport/nats_transport.h"

#include <fmt/format.h>
#include <nats/nats.h>
#include <spdlog/spdlog.h>

#include <atomic>
#include <condition_variable>
#include <cstring>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "absl/random/random.h"
#include "broker/cluster/transport/nats_tunnel.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/runtime/metrics.h"

namespace belfry {
namespace {

constexpr std::chrono::milliseconds kPause{100};
constexpr size_t kMaxWaitingBytes = size_t{128} << 20;

template <typename Type, void (*Destroy)(Type*)>
using Owned = std::unique_ptr<Type, decltype([](Type* owned) { Destroy(owned); })>;

// No topic appears in a subject, and no two installations have a broker in common.
std::string SubjectOf(BrokerId broker) { return fmt::format("belfry.{:016x}", broker); }

struct NatsMessage {
  std::string subject;
  std::string bytes;
};

// One connection to one server. The library's own reconnecting is off: this way each attempt reads
// the files afresh, and no callback can outlive its object.
class NatsConnection {
 public:
  // PermissionDenied if trying again would not help.
  absl::Status Open(const NatsOptions& from, const NatsServer& server, const std::string& subject) {
    if (!from.creds_file.empty()) {
      absl::StatusOr<NatsCreds> creds = NatsCreds::Read(from.creds_file);
      if (!creds.ok()) return absl::UnavailableError(creds.status().message());
      creds_ = *std::move(creds);
    }
    auto tunnel = NatsTunnel::Open(from, server);
    if (!tunnel.ok())
      return Failure(server, tunnel.status().code(), Std(tunnel.status().message()));
    tunnel_ = *std::move(tunnel);
    natsOptions* options = nullptr;
    Try(natsOptions_Create, &options);
    const Owned<natsOptions, natsOptions_Destroy> owned(options);
    Try(natsOptions_SetURL, options, (tunnel_ ? tunnel_->url() : server.address).c_str());
    Try(natsOptions_SetName, options, (tunnel_ ? subject + " " + tunnel_->key() : subject).c_str());
    Try(natsOptions_SetAllowReconnect, options, false);
    Try(natsOptions_SetSendAsap, options, true);
    // A server that has frozen or vanished is given up within about two seconds.
    Try(natsOptions_SetTimeout, options, 1500);
    Try(natsOptions_SetWriteDeadline, options, 2000);
    Try(natsOptions_SetPingInterval, options, 500);
    Try(natsOptions_SetMaxPingsOut, options, 3);
    Try(natsOptions_SetErrorHandler, options, OnError, nullptr);
    SetCredentials(options, server);

    natsConnection* connection = nullptr;
    Try(natsConnection_Connect, &connection, options);
    connection_.reset(connection);
    natsSubscription* subscription = nullptr;
    Try(natsConnection_SubscribeSync, &subscription, connection, subject.c_str());
    subscription_.reset(subscription);
    Try(natsConnection_FlushTimeout, connection, 1500);
    if (status_ == NATS_OK) return absl::OkStatus();

    const char* detail = nats_GetLastError(nullptr);
    std::string_view why = detail == nullptr ? natsStatus_GetText(status_) : detail;
    // The library begins with a place in its own source.
    if (const size_t end = why.find("): "); why.starts_with('(') && end != std::string_view::npos) {
      why.remove_prefix(end + 3);
    }
    if (status_ == NATS_CONNECTION_AUTH_FAILED || status_ == NATS_NOT_PERMITTED) {
      return Failure(server, absl::StatusCode::kPermissionDenied, why);
    }
    // In TLS 1.3 a server refuses a client without a certificate only after the handshake.
    const bool may_want_certificate = tunnel_ && from.cert_file.empty() && status_ != NATS_TIMEOUT;
    return Failure(server, absl::StatusCode::kUnavailable, why,
                   may_want_certificate ? "; it may want NATS_CERT_FILE" : "");
  }

  bool open() const { return status_ == NATS_OK && !natsConnection_IsClosed(connection_.get()); }
  size_t max_message_bytes() const { return natsConnection_GetMaxPayload(connection_.get()); }

  void Send(const NatsMessage& message) {
    Try(natsConnection_Publish, connection_.get(), message.subject.c_str(), message.bytes.data(),
        static_cast<int>(message.bytes.size()));
  }

  // Waits for the server to have all that was sent.
  void Flush() { Try(natsConnection_FlushTimeout, connection_.get(), 1000); }
  void Close() { natsConnection_Close(connection_.get()); }

  // For a thread of its own. Returns when the connection has closed.
  void Read(const std::function<void(std::string)>& receive) const {
    for (natsStatus status = NATS_OK;
         status == NATS_OK || status == NATS_TIMEOUT || status == NATS_SLOW_CONSUMER;) {
      natsMsg* message = nullptr;
      status = natsSubscription_NextMsg(&message, subscription_.get(), 1000);
      const Owned<natsMsg, natsMsg_Destroy> owned(message);
      if (owned) receive(std::string(natsMsg_GetData(message), natsMsg_GetDataLength(message)));
    }
  }

 private:
  // After the first failure it does nothing.
  void Try(auto call, auto... arguments) {
    if (status_ == NATS_OK) status_ = call(arguments...);
  }

  static absl::Status Failure(const NatsServer& server, absl::StatusCode code, std::string_view why,
                              std::string_view advice = "") {
    return {code,
            fmt::format("cannot connect to NATS at {}: {}{}", server.address, Quoted(why), advice)};
  }

  void SetCredentials(natsOptions* options, const NatsServer& server) {
    if (!server.password.empty()) {
      Try(natsOptions_SetUserInfo, options, server.user.c_str(), server.password.c_str());
    } else if (!server.user.empty()) {
      Try(natsOptions_SetToken, options, server.user.c_str());
    }
    if (!creds_.jwt.empty()) {
      Try(natsOptions_SetUserCredentialsCallbacks, options, GiveJwt, &creds_, Sign, &creds_);
    }
  }

  // These two are called only within Open. The library frees what they give it.
  static natsStatus GiveJwt(char** jwt, char**, void* creds) {
    *jwt = strdup(static_cast<NatsCreds*>(creds)->jwt.c_str());
    return NATS_OK;
  }

  static natsStatus Sign(char**, unsigned char** signature, int* size, const char* nonce,
                         void* creds) {
    return nats_Sign(static_cast<NatsCreds*>(creds)->seed.c_str(), nonce, signature, size);
  }

  static void OnError(natsConnection*, natsSubscription*, natsStatus status, void*) {
    static std::atomic<Time> quiet_until;
    if (Clock::now() < quiet_until.load()) return;
    quiet_until = Clock::now() + std::chrono::seconds(10);
    spdlog::warn("NATS reports: {}", natsStatus_GetText(status));
  }

  natsStatus status_ = NATS_OK;
  NatsCreds creds_;
  std::unique_ptr<NatsTunnel> tunnel_;  // Null without TLS.
  Owned<natsConnection, natsConnection_Destroy> connection_;
  Owned<natsSubscription, natsSubscription_Destroy> subscription_;
};

// One thread connects and sends. Each connection has a second thread, which receives.
class NatsTransport final : public Transport {
 public:
  explicit NatsTransport(NatsOptions options) : options_(std::move(options)) {}

  std::string_view name() const override { return "NATS"; }
  const TransportTuning& tuning() const override { return kNatsTuning; }

  void Start(BrokerId self, MessageReceiver receiver) override;
  void Stop() override { thread_ = {}; }

  void Send(BrokerId to, std::string message) override;
  bool connected() const override { return connected_; }
  size_t max_message_bytes() const override { return max_message_bytes_; }

 private:
  void Run(const std::stop_token& stop);
  void Serve(NatsConnection& connection, const std::stop_token& stop);
  // Returns the messages that are to be sent. If there are none, it first waits up to kPause.
  std::vector<NatsMessage> Take(const std::stop_token& stop);

  const NatsOptions options_;
  std::string subject_;
  MessageReceiver receiver_;
  std::atomic<bool> connected_ = false;
  std::atomic<size_t> max_message_bytes_ = size_t{1} << 20;

  std::mutex mutex_;  // Guards the two below.
  std::vector<NatsMessage> waiting_;
  size_t waiting_bytes_ = 0;
  std::condition_variable_any wake_;
  std::jthread thread_;
};

void NatsTransport::Start(BrokerId self, MessageReceiver receiver) {
  subject_ = SubjectOf(self);
  receiver_ = std::move(receiver);
  thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
}

void NatsTransport::Send(BrokerId to, std::string message) {
  std::string subject = SubjectOf(to);
  {
    const std::scoped_lock lock(mutex_);
    if (!connected_ || waiting_bytes_ > kMaxWaitingBytes) return;
    waiting_bytes_ += message.size();
    waiting_.push_back({std::move(subject), std::move(message)});
  }
  wake_.notify_one();
}

void NatsTransport::Run(const std::stop_token& stop) {
  const auto& servers = options_.servers;
  std::vector<absl::Status> failures(servers.size());
  bool has_connected = false;
  for (size_t turn = absl::Uniform<uint32_t>(absl::BitGen()); !stop.stop_requested(); ++turn) {
    const NatsServer& server = servers[turn % servers.size()];
    NatsConnection connection;
    const absl::Status status = connection.Open(options_, server, subject_);
    const bool news = std::exchange(failures[turn % servers.size()], status) != status;
    if (status.ok()) {
      has_connected = true;
      spdlog::info("connected to NATS at {}", server.address);
      Serve(connection, stop);
      if (!stop.stop_requested()) spdlog::warn("lost the connection to NATS at {}", server.address);
    } else if (!has_connected && absl::IsPermissionDenied(status)) {
      return receiver_.refused(SettingError("NATS_URL", Std(status.message())));
    } else {
      if (news) spdlog::warn("{}", Std(status.message()));
      Take(stop);
    }
  }
}

void NatsTransport::Serve(NatsConnection& connection, const std::stop_token& stop) {
  const std::jthread reader([&] { connection.Read(receiver_.receive); });
  max_message_bytes_ = connection.max_message_bytes();
  connected_ = true;
  for (bool last = false; !last && connection.open();) {
    last = stop.stop_requested();
    for (const NatsMessage& message : Take(stop)) connection.Send(message);
    if (last) connection.Flush();
  }
  connected_ = false;
  connection.Close();
}

std::vector<NatsMessage> NatsTransport::Take(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  wake_.wait_for(lock, stop, kPause, [this] { return !waiting_.empty(); });
  waiting_bytes_ = 0;
  return std::exchange(waiting_, {});
}

}  // namespace

std::unique_ptr<Transport> NewNatsTransport(NatsOptions options, Metrics& metrics) {
  auto transport = std::make_unique<NatsTransport>(std::move(options));
  metrics.AddReading("belfry_broker_nats_connected", "1 while it has a connection to NATS.",
                     [nats = transport.get()] { return nats->connected() ? 1 : 0; });
  return transport;
}

}  // namespace belfry
