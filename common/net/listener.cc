#include "common/net/listener.h"

#include <spdlog/spdlog.h>
#include <boost/asio/post.hpp>
#include <filesystem>

namespace belfry {

using asio::ip::tcp;

namespace {

absl::StatusOr<tcp::acceptor> Bind(const asio::any_io_executor& executor, std::string_view setting,
                                   const Address& address) {
  try {
    const auto found = tcp::resolver(executor).resolve(address.host, std::to_string(address.port),
                                                       tcp::resolver::numeric_service);
    return tcp::acceptor(executor, found.begin()->endpoint());
  } catch (const boost::system::system_error& error) {
    return SettingError(setting, fmt::format("cannot listen on {}: {}", address.ToString(),
                                             error.code().message()));
  }
}

}  // namespace

void HangUpAll(int port) {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    const int file = std::stoi(entry.path().filename());
    tcp::endpoint end;
    socklen_t size = end.capacity();
    const bool connected = getpeername(file, end.data(), &size) == 0;
    if (connected && getsockname(file, end.data(), &size) == 0 &&
        end.data()->sa_family != AF_UNIX && end.port() == port) {
      shutdown(file, SHUT_WR);
    }
  }
}

absl::Status CheckCanListen(std::string_view setting, const Address& address) {
  asio::io_context io;
  return Bind(io.get_executor(), setting, address).status();
}

absl::Status Listener::Open(std::string_view setting, const Address& address,
                            std::vector<Target> targets) {
  absl::StatusOr<tcp::acceptor> bound = Bind(acceptor_.get_executor(), setting, address);
  if (!bound.ok()) return bound.status();
  acceptor_ = *std::move(bound);
  spdlog::info("listening on {} ({})",
               Address{address.host, acceptor_.local_endpoint().port()}.ToString(), setting);
  targets_ = std::move(targets);
  Accept();
  thread_ = std::thread([this] { io_.run(); });
  return absl::OkStatus();
}

void Listener::Close() {
  io_.stop();
  if (thread_.joinable()) thread_.join();
  ErrorCode ignored;
  std::ignore = acceptor_.close(ignored);
}

void Listener::Accept() {
  const Target& target = targets_[next_++ % targets_.size()];
  acceptor_.async_accept(target.executor, [this, &target](ErrorCode error, TcpSocket socket) {
    if (error == asio::error::operation_aborted) return;
    if (error) {
      // Most likely out of files. Trying again at once would spin.
      if (!std::exchange(failing_, true)) spdlog::warn("cannot accept: {}", error.message());
      pause_.expires_after(std::chrono::milliseconds(50));
      pause_.async_wait([this](ErrorCode cancelled) {
        if (!cancelled) Accept();
      });
      return;
    }
    failing_ = false;
    std::ignore = socket.set_option(tcp::no_delay(true), error);
    asio::post(target.executor, [accept = target.accept, socket = std::move(socket)]() mutable {
      accept(std::move(socket));
    });
    Accept();
  });
}

}  // namespace belfry
