#include "common/http_server.h"

#include <fmt/format.h>
#include <boost/asio/write.hpp>
#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/write.hpp>
#include <boost/url/parse.hpp>

#include "common/json.h"

namespace belfry {
namespace {

using std::chrono::seconds;

constexpr uint32_t kMaxHeaderBytes = 32 << 10;
constexpr Duration kTransferTime = seconds(10);
// Longer than proxies usually keep an idle connection, so that they are the ones to close it.
constexpr Duration kIdleTime = seconds(75);

class HttpConnection final : public Exchange, public std::enable_shared_from_this<HttpConnection> {
 public:
  HttpConnection(TcpSocket socket, size_t max_body_bytes, HttpHandler handler)
      : socket_(std::move(socket)),
        timer_(socket_.get_executor()),
        max_body_bytes_(max_body_bytes),
        handler_(std::move(handler)) {}

  void ReadHeader() {
    Allow(kTransferTime);
    parser_ = std::make_unique<Parser>();
    parser_->header_limit(kMaxHeaderBytes);
    parser_->body_limit(max_body_bytes_);
    http::async_read_header(socket_, buffer_, *parser_, Then(&HttpConnection::OnHeader));
  }

  const HttpRequest& request() const override { return request_; }
  boost::urls::url_view url() const override { return url_; }
  Executor executor() override { return timer_.get_executor(); }

  void KeepUntilSent(std::shared_ptr<void> token) override { token_ = std::move(token); }
  void Respond(HttpResponse response) override { Send(std::move(response), request_.keep_alive()); }

  Upgrade TakeOver() override {
    return {std::move(socket_), std::move(request_),
            boost::beast::buffers_to_string(buffer_.data())};
  }

 private:
  using Parser = http::request_parser<http::string_body>;
  using Step = void (HttpConnection::*)(ErrorCode);

  std::function<void(ErrorCode, size_t)> Then(Step step) {
    return [self = shared_from_this(), step](ErrorCode error, size_t) { (*self.*step)(error); };
  }

  // Closes the connection unless the next step is reached in time.
  void Allow(Duration time) {
    timer_.expires_after(time);
    timer_.async_wait([weak = weak_from_this()](ErrorCode error) {
      const auto self = weak.lock();
      if (self && self->timer_.expiry() <= Clock::now()) std::ignore = self->socket_.close(error);
    });
  }

  void OnHeader(ErrorCode error) {
    if (error || parser_->is_done()) return OnRequest(error);
    if (!boost::beast::iequals(parser_->get()[http::field::expect], "100-continue")) {
      return ReadBody({});
    }
    asio::async_write(socket_, asio::buffer(std::string_view("HTTP/1.1 100 Continue\r\n\r\n")),
                      Then(&HttpConnection::ReadBody));
  }

  void ReadBody(ErrorCode error) {
    if (!error) http::async_read(socket_, buffer_, *parser_, Then(&HttpConnection::OnRequest));
  }

  void OnRequest(ErrorCode error) {
    if (error) return Refuse(error);
    request_ = parser_->release();
    const auto url = request_.target().starts_with('/')
                         ? boost::urls::parse_origin_form(request_.target())
                         : boost::urls::parse_absolute_uri(request_.target());
    if (!url) return Refuse(http::error::bad_target);
    url_ = *url;
    timer_.expires_at(kNever);
    handler_(shared_from_this());
  }

  void Refuse(ErrorCode error) {
    request_ = {};
    if (error == http::error::header_limit) {
      Send(ErrorResponse(http::status::request_header_fields_too_large, "headers_too_large",
                         fmt::format("the headers exceed {} bytes", kMaxHeaderBytes)));
    } else if (error == http::error::body_limit) {
      Send(ErrorResponse(http::status::payload_too_large, "body_too_large",
                         fmt::format("the body exceeds {} bytes", max_body_bytes_)));
    } else if (error != http::error::end_of_stream &&
               error.category() == make_error_code(http::error::bad_target).category()) {
      Send(ErrorResponse(http::status::bad_request, "bad_request",
                         "malformed HTTP: " + error.message()));
    }
  }

  void Send(HttpResponse response, bool keep_alive = false) {
    response_ = std::move(response);
    response_.version(request_.version());
    response_.keep_alive(keep_alive);
    if (response_.result() != http::status::no_content &&
        response_.result() != http::status::not_modified) {
      response_.prepare_payload();
    }
    if (request_.method() == http::verb::head) response_.body().clear();
    Allow(kTransferTime);
    http::async_write(socket_, response_, Then(&HttpConnection::OnSent));
  }

  void OnSent(ErrorCode error) {
    if (error) return;
    token_ = nullptr;
    const HttpResponse sent = std::exchange(response_, {});
    if (!sent.keep_alive()) {
      std::ignore = socket_.shutdown(TcpSocket::shutdown_send, error);
      return Linger(error);
    }
    request_ = {};
    if (buffer_.size() > 0) return ReadHeader();
    Allow(kIdleTime);
    socket_.async_wait(TcpSocket::wait_read, [self = shared_from_this()](ErrorCode failed) {
      if (!failed) self->ReadHeader();
    });
  }

  // Closing with input unread would reset the connection, and the client might miss the answer.
  void Linger(ErrorCode error) {
    if (!error) socket_.async_read_some(buffer_.prepare(16 << 10), Then(&HttpConnection::Linger));
  }

  TcpSocket socket_;
  Timer timer_;
  size_t max_body_bytes_;
  HttpHandler handler_;
  boost::beast::flat_buffer buffer_;
  std::unique_ptr<Parser> parser_;
  HttpRequest request_;
  boost::urls::url_view url_;  // Points into `request_`.
  HttpResponse response_;
  std::shared_ptr<void> token_;
};

}  // namespace

void ServeHttp(TcpSocket socket, size_t max_body_bytes, HttpHandler handler) {
  std::make_shared<HttpConnection>(std::move(socket), max_body_bytes, std::move(handler))
      ->ReadHeader();
}

HttpResponse JsonResponse(http::status status, std::string json) {
  HttpResponse response(status, 11, std::move(json));
  response.set(http::field::content_type, "application/json");
  response.set(http::field::cache_control, "no-store");
  response.set("X-Content-Type-Options", "nosniff");
  return response;
}

HttpResponse ErrorResponse(http::status status, std::string_view error, std::string_view message) {
  HttpResponse response = JsonResponse(
      status, fmt::format(R"({{"error":{},"message":{}}})", Quoted(error), Quoted(message)));
  if (status == http::status::unauthorized) response.set(http::field::www_authenticate, "Bearer");
  if (status == http::status::service_unavailable || status == http::status::too_many_requests) {
    response.set(http::field::retry_after, "1");
  }
  return response;
}

HttpResponse MethodNotAllowed(http::verb allowed) {
  const std::string_view name = http::to_string(allowed);
  HttpResponse response = ErrorResponse(http::status::method_not_allowed, "method_not_allowed",
                                        fmt::format("this route takes {}", name));
  response.set(http::field::allow, name);
  return response;
}

}  // namespace belfry
