#include "common/net/http_server.h"

#include <fmt/format.h>
#include <boost/asio/write.hpp>
#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/write.hpp>
#include <boost/url/parse.hpp>
#include <utility>
#include <vector>

#include "common/base/json.h"

namespace belfry {
namespace {

using std::chrono::seconds;

constexpr uint32_t kMaxHeaderBytes = 32 << 10;
constexpr uint64_t kLargeBodyBytes = 64 << 10;
// Longer than proxies usually keep an idle connection, so that they are the ones to close it.
constexpr Duration kIdleTime = seconds(75);

class HttpConnection final : public Exchange, public std::enable_shared_from_this<HttpConnection> {
 public:
  HttpConnection(TcpSocket socket, HttpOptions options, HttpHandler handler)
      : options_(std::move(options)),
        stream_(std::move(socket), options_.certificate),
        timer_(stream_.get_executor()),
        handler_(std::move(handler)) {}
  ~HttpConnection() override {
    StopWaiting();
    FinishExchange();
  }

  void ReadHeader() {
    SetDeadline(options_.transfer_time);
    parser_ = std::make_unique<Parser>();
    parser_->header_limit(kMaxHeaderBytes);
    parser_->body_limit(options_.max_body_bytes);
    http::async_read_header(stream_, buffer_, *parser_, Then(&HttpConnection::OnHeader));
  }

  const HttpRequest& request() const override { return request_; }
  boost::urls::url_view url() const override { return url_; }
  Executor executor() override { return timer_.get_executor(); }

  std::string TakeBody() override { return std::exchange(request_.body(), {}); }

  void OnSent(std::function<void()> callback) override { on_sent_.push_back(std::move(callback)); }
  void Respond(HttpResponse response) override {
    const bool keep_alive = request_.keep_alive() && response[http::field::connection] != "close";
    Send(std::move(response), keep_alive);
  }

  Upgrade TakeOver() override {
    FinishExchange();
    return {std::move(stream_), std::move(request_),
            boost::beast::buffers_to_string(buffer_.data())};
  }

 private:
  using Parser = http::request_parser<http::string_body>;
  using Step = void (HttpConnection::*)(ErrorCode);

  std::function<void(ErrorCode, size_t)> Then(Step step) {
    return [self = shared_from_this(), step](ErrorCode error, size_t) { (*self.*step)(error); };
  }

  // Closes the connection unless the next step is reached in time.
  void SetDeadline(Duration time) {
    timer_.expires_after(time);
    timer_.async_wait([weak = weak_from_this()](ErrorCode) {
      const auto self = weak.lock();
      if (self && self->timer_.expiry() <= Clock::now()) self->Close();
    });
    if (options_.idle_limiter) options_.idle_limiter->Add(idle_position_, [this] { Close(); });
  }

  void StopWaiting() {
    if (options_.idle_limiter) options_.idle_limiter->Remove(idle_position_);
  }

  void FinishExchange() {
    for (const std::function<void()>& callback : on_sent_) callback();
    on_sent_.clear();
    busy_ = {};
  }

  void Close() {
    StopWaiting();
    ErrorCode ignored;
    std::ignore = stream_.socket().close(ignored);
  }

  void OnHeader(ErrorCode error) {
    // The parser would take such a body for the next request.
    if (!error && !parser_->chunked() && parser_->get().count(http::field::transfer_encoding) > 0) {
      error = http::error::bad_transfer_encoding;
    }
    if (error || parser_->is_done()) return OnRequest(error);
    if (!boost::beast::iequals(parser_->get()[http::field::expect], "100-continue")) {
      return ReadBody({});
    }
    asio::async_write(stream_, asio::buffer(std::string_view("HTTP/1.1 100 Continue\r\n\r\n")),
                      Then(&HttpConnection::ReadBody));
  }

  void ReadBody(ErrorCode error) {
    if (error) return;
    const bool large =
        parser_->chunked() || parser_->content_length().value_or(0) > kLargeBodyBytes;
    if (!large || !options_.schedule_large_body) {
      return http::async_read(stream_, buffer_, *parser_, Then(&HttpConnection::OnRequest));
    }
    timer_.expires_at(kNever);
    body_begun_ = false;
    const auto read = [this, self = shared_from_this()](std::function<void()> done) {
      body_begun_ = true;
      SetDeadline(options_.transfer_time);
      http::async_read(stream_, buffer_, *parser_,
                       [self, done = std::move(done)](ErrorCode failed, size_t) {
                         self->OnRequest(failed);
                         done();
                       });
    };
    const auto refuse = [self = shared_from_this()](HttpResponse response) {
      self->body_begun_ ? self->Close() : self->Send(std::move(response));
    };
    options_.schedule_large_body(parser_->get(), {read, refuse});
  }

  void OnRequest(ErrorCode error) {
    if (error) return Refuse(error);
    request_ = parser_->release();
    const auto url = request_.target().starts_with('/')
                         ? boost::urls::parse_origin_form(request_.target())
                         : boost::urls::parse_absolute_uri(request_.target());
    if (!url) return Refuse(http::error::bad_target);
    url_ = *url;
    if (!stream_.socket().is_open()) return;
    timer_.expires_at(kNever);
    StopWaiting();
    if (options_.busy != nullptr) busy_ = options_.busy->Hold();
    handler_(shared_from_this());
  }

  void Refuse(ErrorCode error) {
    request_ = {};
    if (error == http::error::header_limit || error == http::error::buffer_overflow) {
      Send(ErrorResponse(http::status::request_header_fields_too_large, "headers_too_large",
                         fmt::format("the headers exceed {} bytes", kMaxHeaderBytes)));
    } else if (error == http::error::body_limit) {
      Send(ErrorResponse(http::status::payload_too_large, "body_too_large",
                         fmt::format("the body exceeds {} bytes", options_.max_body_bytes)));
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
    SetDeadline(options_.transfer_time);
    http::async_write(stream_, response_, Then(&HttpConnection::OnWritten));
  }

  void OnWritten(ErrorCode error) {
    if (error) return;
    FinishExchange();
    const HttpResponse sent = std::exchange(response_, {});
    if (!sent.keep_alive()) {
      stream_.ShutdownSend();
      buffer_.clear();
      return Linger(error);
    }
    request_ = {};
    if (buffer_.size() > 0 || stream_.has_input()) return ReadHeader();
    SetDeadline(kIdleTime);
    stream_.socket().async_wait(TcpSocket::wait_read,
                                [self = shared_from_this()](ErrorCode failed) {
                                  if (!failed) self->ReadHeader();
                                });
  }

  // Closing with input unread would reset the connection, and the client might miss the answer.
  void Linger(ErrorCode error) {
    if (!error) stream_.async_read_some(buffer_.prepare(16 << 10), Then(&HttpConnection::Linger));
  }

  const HttpOptions options_;
  TcpStream stream_;
  IdleConnectionLimiter::Position idle_position_;
  Timer timer_;
  HttpHandler handler_;
  // The parser has no limit of its own on a chunk's header or a trailer.
  boost::beast::flat_buffer buffer_{size_t{2} * kMaxHeaderBytes};
  std::unique_ptr<Parser> parser_;
  bool body_begun_ = false;  // Whether the read of a large body has begun.
  HttpRequest request_;
  boost::urls::url_view url_;  // Points into `request_`.
  HttpResponse response_;
  std::vector<std::function<void()>> on_sent_;
  Busy::Token busy_;
};

}  // namespace

void ServeHttp(TcpSocket socket, const HttpOptions& options, HttpHandler handler) {
  std::make_shared<HttpConnection>(std::move(socket), options, std::move(handler))->ReadHeader();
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

HttpResponse MethodNotAllowed(std::string_view allowed) {
  HttpResponse response = ErrorResponse(http::status::method_not_allowed, "method_not_allowed",
                                        fmt::format("this route takes {}", allowed));
  response.set(http::field::allow, allowed);
  return response;
}

}  // namespace belfry
