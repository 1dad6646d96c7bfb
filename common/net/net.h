#pragma once

// Boost 1.81's Asio expects this to be included already.
#include <utility>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>

#include "common/base/clock.h"

namespace belfry {

namespace asio = boost::asio;

using ErrorCode = boost::system::error_code;

// A concrete executor makes every socket, timer and pending operation smaller than Asio's default.
using Executor = asio::io_context::executor_type;
using TcpSocket = asio::basic_stream_socket<asio::ip::tcp, Executor>;
using Timer = asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor>;

}  // namespace belfry
