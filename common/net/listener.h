#pragma once

#include <functional>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "common/net/net.h"
#include "common/runtime/settings.h"

namespace belfry {

// Accepts TCP connections on a thread of its own, and hands them to its targets in rotation.
class Listener {
 public:
  struct Target {
    Executor executor;
    std::function<void(TcpSocket)> accept;  // Called on `executor`.
  };

  ~Listener() { Close(); }

  // Returns the executor of the listener's thread, for a target that has no thread of its own.
  Executor executor() { return io_.get_executor(); }

  // Binds and starts accepting. `setting` names the address in the log and in an error.
  absl::Status Open(std::string_view setting, const Address& address, std::vector<Target> targets);

  // Stops accepting and joins the thread.
  void Close();

 private:
  void Accept();

  asio::io_context io_{1};
  asio::ip::tcp::acceptor acceptor_{io_};
  Timer pause_{io_};
  std::vector<Target> targets_;
  size_t next_ = 0;
  bool failing_ = false;
  std::thread thread_;
};

// Shuts down the sending side of every connection that this process has accepted on `port`. What
// has been written is still delivered. It is for connections that a library, such as gRPC, owns.
void HangUpAll(int port);

// Binds `address` and releases it again. It gives the cause of a failure to listen, which gRPC does
// not report.
absl::Status CheckCanListen(std::string_view setting, const Address& address);

}  // namespace belfry
