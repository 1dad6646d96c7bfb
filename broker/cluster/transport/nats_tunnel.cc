#include "broker/cluster/transport/nats_tunnel.h"

#include <fmt/format.h>
#include <openssl/x509v3.h>
#include <algorithm>
#include <array>
#include <boost/asio/connect.hpp>
#include <boost/asio/read_until.hpp>
#include <boost/asio/ssl/context.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/write.hpp>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <optional>
#include <thread>
#include <vector>

#include "absl/random/random.h"
#include "common/base/ids.h"
#include "common/net/net.h"

namespace belfry {
namespace {

namespace ssl = asio::ssl;

using asio::ip::tcp;

// For each step: connecting, the server's greeting, and the handshake.
constexpr std::chrono::milliseconds kStepTime{1500};
constexpr size_t kMaxLineBytes = size_t{64} << 10;

void LoadFiles(ssl::context& context, const NatsOptions& options) {
  SSL_CTX_set_min_proto_version(context.native_handle(), TLS1_2_VERSION);
  context.set_verify_mode(ssl::verify_peer);
  context.set_default_verify_paths();
  if (!options.ca_file.empty()) context.load_verify_file(options.ca_file);
  if (options.cert_file.empty()) return;
  // Otherwise OpenSSL would ask the terminal for a passphrase.
  context.set_password_callback([](size_t, auto) { return std::string(); });
  context.use_certificate_chain_file(options.cert_file);
  context.use_private_key_file(options.key_file, ssl::context::pem);
}

// Returns whether OpenSSL has taken the name or the address.
bool ExpectHost(SSL* tls, const std::string& host) {
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), host.c_str()) == 1) return true;
  SSL_set_hostflags(tls, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  return SSL_set1_host(tls, host.c_str()) == 1 && SSL_set_tlsext_host_name(tls, host.c_str()) == 1;
}

}  // namespace

// Until Listen, its steps run on the caller's thread. Asio's own failures are thrown.
class NatsTunnel::TlsRelay {
 public:
  ~TlsRelay() { io_.stop(); }

  absl::Status Greet(const NatsServer& server) {
    const auto found = tcp::resolver(io_).resolve(server.host, std::to_string(server.port));
    std::vector<tcp::endpoint> addresses(found.begin(), found.end());
    std::shuffle(addresses.begin(), addresses.end(), absl::BitGen());
    absl::Status status = Await([&](auto done) { asio::async_connect(remote_, addresses, done); });
    if (!status.ok()) return status;
    remote_.set_option(tcp::no_delay(true));
    status = Await([&](auto done) { ReadLine(remote_, done); });
    if (!status.ok()) return status;
    ErrorCode error;
    const std::string line = line_.substr(0, line_.find('\r'));
    line_.clear();
    const auto info = boost::json::parse(line.starts_with("INFO ") ? line.substr(5) : "", error);
    if (!info.is_object()) return absl::UnavailableError("it does not speak NATS");
    info_ = info.as_object();
    return absl::OkStatus();
  }

  bool ServerSays(const char* flag) { return info_[flag] == true; }

  absl::Status Handshake(const NatsOptions& options, const std::string& host) {
    LoadFiles(context_, options);
    tls_ = std::make_unique<ssl::stream<tcp::socket&>>(remote_, context_);
    if (!ExpectHost(tls_->native_handle(), host)) {
      return absl::PermissionDeniedError("TLS cannot check that name");
    }
    absl::Status status =
        Await([this](auto done) { tls_->async_handshake(ssl::stream_base::client, done); });
    if (const auto verdict = SSL_get_verify_result(tls_->native_handle()); verdict != X509_V_OK) {
      return absl::PermissionDeniedError(std::string("its certificate is refused: ") +
                                         X509_verify_cert_error_string(verdict));
    }
    if (status.ok()) return status;
    return {status.code(), "the TLS handshake failed: " + std::string(status.message())};
  }

  void Listen() {
    acceptor_ = tcp::acceptor(io_, {asio::ip::address_v4::loopback(), 0});
    url_ = fmt::format("nats://127.0.0.1:{}", acceptor_.local_endpoint().port());
    info_["tls_required"] = false;
    greeting_ = "INFO " + boost::json::serialize(info_) + "\r\n";
    acceptor_.async_accept(local_, Then([this](size_t) { Admit(); }));
    io_.restart();
    thread_ = std::jthread([this] { io_.run(); });
  }

  const std::string& url() const { return url_; }
  const std::string& key() const { return key_; }

 private:
  using Space = std::array<char, size_t{64} << 10>;
  using Step = std::function<void(size_t bytes)>;

  // A completion handler that goes on to `next`, or ends both connections.
  struct Continuation {
    void operator()(ErrorCode error, size_t bytes = 0) const {
      error ? tunnel->Close() : next(bytes);
    }

    TlsRelay* tunnel;
    Step next;
  };

  Continuation Then(Step next) { return {this, std::move(next)}; }

  absl::Status Await(auto start) {
    std::optional<ErrorCode> result;
    start([&result](ErrorCode error, const auto&...) { result = error; });
    io_.restart();
    io_.run_for(kStepTime);
    if (result) return *result ? absl::UnavailableError(result->message()) : absl::OkStatus();
    Close();
    io_.run();
    return absl::DeadlineExceededError("no answer in time");
  }

  void ReadLine(tcp::socket& from, auto done) {
    asio::async_read_until(from, asio::dynamic_buffer(line_, kMaxLineBytes), "\r\n", done);
  }

  void Admit() {
    ErrorCode ignored;
    std::ignore = acceptor_.close(ignored);
    std::ignore = local_.set_option(tcp::no_delay(true), ignored);
    asio::async_write(local_, asio::buffer(greeting_), Then([](size_t) {}));
    ReadLine(local_, Then([this](size_t) {
               if (line_.find(key_) == std::string::npos) return Close();
               Copy(*tls_, local_, down_);
               asio::async_write(*tls_, asio::buffer(line_),
                                 Then([this](size_t) { Copy(local_, *tls_, up_); }));
             }));
  }

  template <typename From, typename To>
  void Copy(From& from, To& to, Space& space) {
    from.async_read_some(asio::buffer(space), Then([&, this](size_t bytes) {
                           asio::async_write(to, asio::buffer(space, bytes),
                                             Then([&, this](size_t) { Copy(from, to, space); }));
                         }));
  }

  void Close() {
    ErrorCode ignored;
    std::ignore = local_.close(ignored);
    std::ignore = remote_.close(ignored);
  }

  const std::string key_ = RandomUuid();
  std::string url_;
  boost::json::object info_;
  std::string greeting_;
  std::string line_;
  Space up_{};
  Space down_{};

  asio::io_context io_{1};
  tcp::acceptor acceptor_{io_};
  tcp::socket local_{io_};
  tcp::socket remote_{io_};
  ssl::context context_{ssl::context::tls_client};
  std::unique_ptr<ssl::stream<tcp::socket&>> tls_;
  std::jthread thread_;
};

NatsTunnel::NatsTunnel() : relay_(std::make_unique<TlsRelay>()) {}
NatsTunnel::~NatsTunnel() = default;

std::string NatsTunnel::url() const { return relay_->url(); }
const std::string& NatsTunnel::key() const { return relay_->key(); }

absl::StatusOr<std::unique_ptr<NatsTunnel>> NatsTunnel::Open(const NatsOptions& options,
                                                             const NatsServer& server) {
  try {
    std::unique_ptr<NatsTunnel> tunnel(new NatsTunnel);
    TlsRelay& relay = *tunnel->relay_;
    if (absl::Status status = relay.Greet(server); !status.ok()) return status;
    if (!relay.ServerSays("tls_required")) {
      if (!server.tls) return nullptr;
      if (!relay.ServerSays("tls_available")) {
        return absl::PermissionDeniedError("TLS is wanted, and the server does not offer it");
      }
    }
    if (absl::Status status = relay.Handshake(options, server.host); !status.ok()) return status;
    relay.Listen();
    return tunnel;
  } catch (const boost::system::system_error& error) {
    return absl::UnavailableError(error.code().message());
  }
}

}  // namespace belfry
