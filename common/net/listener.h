#pragma once

#include <functional>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "common/net/net.h"
#include "common/runtime/settings.h"

namespace belfry {

// Accepts TCP connections, on a thread of its own, and deals them out in turn.
class Listener {
 public:
  struct Target {
    Executor executor;
    std::function<void(TcpSocket)> accept;  // Called on `executor`.
  };

  ~Listener() { Close(); }

  // The listener's own thread, for a target that needs no other.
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

// Ends the connections that a library has accepted on `port`, after what it has written.
void HangUpAll(int port);

// Binds and lets go, to learn why a library that keeps the cause to itself would fail to.
absl::Status CheckCanListen(std::string_view setting, const Address& address);

}  // namespace belfry
