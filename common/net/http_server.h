#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "common/net/idle_connection_limiter.h"
#include "common/net/stream.h"
#include "common/runtime/busy.h"

#include <boost/beast/http/fields.hpp>
#include <boost/beast/http/message.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/url/url_view.hpp>

namespace belfry {

namespace http = boost::beast::http;

using HttpRequest = http::request<http::string_body>;
using HttpResponse = http::response<http::string_body>;

// A connection that has left HTTP.
struct Upgrade {
  Stream stream;
  HttpRequest request;
  std::string unread;  // Bytes that followed the request.
};

// One request that awaits its answer. Call Respond or TakeOver once, on executor(), then let go.
class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual const HttpRequest& request() const = 0;
  virtual boost::urls::url_view url() const = 0;
  virtual Executor executor() = 0;

  // Leaves the request without one.
  virtual std::string TakeBody() = 0;

  // Calls `callback` once the response has been written, or the connection has ended.
  virtual void OnSent(std::function<void()> callback) = 0;
  // A response with `Connection: close` ends the connection.
  virtual void Respond(HttpResponse response) = 0;
  virtual Upgrade TakeOver() = 0;
};

using HttpHandler = std::function<void(std::shared_ptr<Exchange>)>;

// A request whose body has not been read. For the connection's executor.
struct UnreadBody {
  // Calls `done` when the read has succeeded or failed.
  std::function<void(std::function<void()> done)> read;
  // Answers and ends the connection, or only ends it if the read has begun.
  std::function<void(HttpResponse)> refuse;
};

struct HttpOptions {
  size_t max_body_bytes = 0;
  Certificate* certificate = nullptr;  // For TLS.
  std::shared_ptr<Lobby> lobby;        // May be null.
  const Busy* busy = nullptr;          // If set, it counts each request until it has been answered.
  // For each wait on the peer, other than between requests.
  Duration transfer_time = std::chrono::seconds(10);
  // If set, a body that is chunked or has over 64 KiB is read when this says so.
  std::function<void(const HttpRequest& header, UnreadBody body)> schedule_large_body;
};

// Serves HTTP/1.1 on `socket` until either side ends it. Malformed, oversize and slow requests
// never reach `handler`.
void ServeHttp(TcpSocket socket, const HttpOptions& options, HttpHandler handler);

HttpResponse JsonResponse(http::status status, std::string json);

// `{error, message}`: a fixed word for programs, and a sentence for people.
HttpResponse ErrorResponse(http::status status, std::string_view error, std::string_view message);

HttpResponse MethodNotAllowed(http::verb allowed);

}  // namespace belfry
