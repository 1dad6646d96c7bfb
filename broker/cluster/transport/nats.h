#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "common/runtime/settings.h"

namespace belfry {

struct NatsOptions {
  struct Server {
    std::string address;  // A URL without credentials, so it may be logged.
    std::string host;
    uint16_t port = 0;
    bool tls = false;
    std::string user;  // With no password, a token.
    std::string password;
  };

  // Reads the NATS_ settings. There are no servers if NATS_URL is not set.
  static NatsOptions From(Settings& settings);

  std::vector<Server> servers;
  // Paths, which are read at each connect. Each is empty if it is not set.
  std::string creds_file;
  std::string ca_file;
  std::string cert_file;
  std::string key_file;
};

// A connection to NATS that is kept up, on threads of its own. A message that cannot be sent is
// dropped, so no failure of NATS can block a caller.
class Nats {
 public:
  // These are called on its threads.
  struct Hooks {
    std::function<void(std::string message)> receive;
    // Before the first connection, a server has refused the credentials or failed TLS.
    std::function<void(const absl::Status&)> refused;
  };

  explicit Nats(NatsOptions options) : options_(std::move(options)) {}

  // It receives what is sent to `subject`.
  void Start(std::string subject, Hooks hooks);
  // Sends what is waiting, and joins the threads.
  void Stop() { thread_ = {}; }

  // The rest is for any thread.
  void Send(std::string subject, std::string message);
  bool connected() const { return connected_; }
  size_t max_message_bytes() const { return max_message_bytes_; }

 private:
  class Connection;
  struct Message {
    std::string subject;
    std::string bytes;
  };

  void Run(const std::stop_token& stop);
  void Serve(Connection& connection, const std::stop_token& stop);
  // Waits a little for the first.
  std::vector<Message> Take(const std::stop_token& stop);

  const NatsOptions options_;
  std::string subject_;
  Hooks hooks_;
  std::atomic<bool> connected_ = false;
  std::atomic<size_t> max_message_bytes_ = size_t{1} << 20;

  std::mutex mutex_;  // Guards the two below.
  std::vector<Message> waiting_;
  size_t waiting_bytes_ = 0;
  std::condition_variable_any wake_;
  std::jthread thread_;
};

}  // namespace belfry
