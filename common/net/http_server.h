#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "common/net/idle_connection_limiter.h"
#include "common/net/tcp_stream.h"
#include "common/runtime/busy.h"

#include <boost/beast/http/fields.hpp>
#include <boost/beast/http/message.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/url/url_view.hpp>

namespace belfry {

namespace http = boost::beast::http;

using HttpRequest = http::request<http::string_body>;
using HttpResponse = http::response<http::string_body>;

// A connection that its handler has taken over from the HTTP server, to speak another protocol.
struct Upgrade {
  TcpStream stream;
  HttpRequest request;
  std::string unread;  // Bytes that followed the request.
};

// One request that awaits its response. Call either Respond or TakeOver, once and on executor(),
// and then drop the exchange, because the connection reuses it for its next request.
class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual const HttpRequest& request() const = 0;
  virtual boost::urls::url_view url() const = 0;
  virtual Executor executor() = 0;

  // Moves the body out of the request.
  virtual std::string TakeBody() = 0;

  // Calls `callback` once the response has been written, or the connection has ended or been taken
  // over.
  virtual void OnSent(std::function<void()> callback) = 0;
  // Sends `response`. If it has `Connection: close`, the connection then ends.
  virtual void Respond(HttpResponse response) = 0;
  virtual Upgrade TakeOver() = 0;
};

using HttpHandler = std::function<void(std::shared_ptr<Exchange>)>;

// Controls a request whose large body has not been read yet. Call these functions on the
// connection's executor.
struct UnreadBody {
  // Reads the body and passes the request to the handler. Calls `done` when the read has succeeded
  // or failed.
  std::function<void(std::function<void()> done)> read;
  // Sends the response and ends the connection. If the read has begun, it only ends the connection.
  std::function<void(HttpResponse)> refuse;
};

struct HttpOptions {
  size_t max_body_bytes = 0;
  Certificate* certificate = nullptr;                   // Null without TLS.
  std::shared_ptr<IdleConnectionLimiter> idle_limiter;  // May be null.
  // If this is set, each request counts as work in it until the response has been written.
  const Busy* busy = nullptr;
  // How long the peer may take to send a header or a body, or to accept a response.
  Duration transfer_time = std::chrono::seconds(10);
  // If this is set, it decides when to read a body that is chunked or has over 64 KiB.
  std::function<void(const HttpRequest& header, UnreadBody body)> schedule_large_body;
};

// Serves HTTP/1.1 on `socket` until either side ends it. Malformed, oversize and slow requests
// never reach `handler`.
void ServeHttp(TcpSocket socket, const HttpOptions& options, HttpHandler handler);

HttpResponse JsonResponse(http::status status, std::string json);

// Returns a response with the body `{error, message}`. `error` is a fixed word for programs, and
// `message` is a sentence for people.
HttpResponse ErrorResponse(http::status status, std::string_view error, std::string_view message);

// Returns a 405. `allowed` is one method, or a list of them as in "GET, PUT".
HttpResponse MethodNotAllowed(std::string_view allowed);
inline HttpResponse MethodNotAllowed(http::verb allowed) {
  return MethodNotAllowed(std::string_view(http::to_string(allowed)));
}

}  // namespace belfry
