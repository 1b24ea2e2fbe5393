#include "export/http/server.hpp"

#include <array>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <list>
#include <mutex>
#include <thread>

namespace gpuward::exporter {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using ErrorCode = boost::system::error_code;

constexpr std::size_t header_limit = 16384;
constexpr std::size_t connection_limit = 64;
constexpr std::chrono::seconds time_limit{10};

std::string head_of(const HttpResponse& response) {
    const auto reason = http::obsolete_reason(static_cast<http::status>(response.status));
    return "HTTP/1.1 " + std::to_string(response.status) + " " + std::string(reason.data(), reason.size()) +
           "\r\nContent-Type: " + response.content_type +
           "\r\nContent-Length: " + std::to_string(response.body.size()) +
           "\r\nContent-Security-Policy: " + response.security_policy +
           "\r\nX-Content-Type-Options: nosniff\r\nCache-Control: no-store\r\nAllow: GET, HEAD"
           "\r\nConnection: close\r\n\r\n";
}

/// The way for other threads to reach the server's, which they may outlive.
struct Doorway {
    std::mutex mutex;
    asio::io_context* context = nullptr; // null once the server has stopped
};

class Connection : public std::enable_shared_from_this<Connection> {
public:
    Connection(tcp::socket socket, const HttpServer::Handler& handler, std::shared_ptr<Doorway> doorway)
        : socket_(std::move(socket)),
          timer_(socket_.get_executor(), time_limit),
          wait_for_answer_(socket_.get_executor(), time_limit),
          handler_(handler),
          doorway_(std::move(doorway)) {}

    void start() {
        ErrorCode ignored;
        socket_.set_option(tcp::no_delay(true), ignored); // NOLINT(bugprone-unused-return-value)
        timer_.async_wait([weak = weak_from_this()](ErrorCode) {
            if (const auto self = weak.lock()) self->close();
        });
        read();
    }

    void close() {
        ErrorCode ignored;
        socket_.close(ignored); // NOLINT(bugprone-unused-return-value)
        wait_for_answer_.cancel();
    }

private:
    /// Reading goes on after the answer, since closing with bytes unread resets the connection and can lose the answer.
    void read() {
        socket_.async_read_some(asio::buffer(chunk_), [self = shared_from_this()](ErrorCode error, std::size_t size) {
            if (!error) self->answered_ ? self->read() : self->take(size);
        });
    }

    void take(std::size_t size) {
        request_.append(chunk_.data(), size);
        http::request_parser<http::empty_body> parser;
        parser.header_limit(header_limit);
        ErrorCode error;
        const std::size_t used = parser.put(asio::buffer(request_), error);
        const bool unfinished = error == http::error::need_more;
        if (error == http::error::header_limit || (unfinished ? request_.size() : used) > header_limit) {
            return answer({.status = 431, .body = "the headers are over 16 KiB\n"});
        }
        if (unfinished) return read();
        if (error) return answer({.status = 400, .body = "not a valid request\n"});

        const http::verb method = parser.get().method();
        if (method != http::verb::get && method != http::verb::head) {
            return answer({.status = 405, .body = "only GET and HEAD are served\n"});
        }
        const std::string_view target(parser.get().target().data(), parser.get().target().size());
        const std::string_view path = target.substr(0, target.find('?'));
        const std::string_view query = target.substr(std::min(path.size() + 1, target.size()));
        const bool with_body = method == http::verb::get;
        if (const auto response = handler_({path, query, is_from_loopback()}, late_reply(with_body)))
            return answer(*response, with_body);
        wait_for_answer_.async_wait([self = shared_from_this()](ErrorCode) {}); // nothing else keeps it alive now
    }

    bool is_from_loopback() const {
        ErrorCode error;
        const asio::ip::address peer = socket_.remote_endpoint(error).address();
        if (error) return false;
        const bool is_mapped = peer.is_v6() && peer.to_v6().is_v4_mapped();
        return is_mapped ? asio::ip::make_address_v4(asio::ip::v4_mapped, peer.to_v6()).is_loopback()
                         : peer.is_loopback();
    }

    HttpServer::Reply late_reply(bool with_body) {
        return [doorway = doorway_, weak = weak_from_this(), with_body](HttpResponse late) {
            const std::lock_guard lock(doorway->mutex);
            if (doorway->context == nullptr) return;
            asio::post(*doorway->context, [weak, with_body, response = std::move(late)] {
                if (const auto self = weak.lock()) self->answer(response, with_body);
            });
        };
    }

    void answer(const HttpResponse& response, bool with_body = true) {
        answered_ = true;
        wait_for_answer_.cancel();
        reply_ = head_of(response);
        if (with_body) reply_ += response.body;
        asio::async_write(socket_, asio::buffer(reply_), [self = shared_from_this()](ErrorCode error, std::size_t) {
            std::string().swap(self->reply_);
            if (!error && !self->socket_.shutdown(tcp::socket::shutdown_send, error)) self->read();
        });
    }

    tcp::socket socket_;
    asio::steady_timer timer_;
    asio::steady_timer wait_for_answer_;
    const HttpServer::Handler& handler_;
    std::shared_ptr<Doorway> doorway_;
    std::array<char, 4096> chunk_{};
    std::string request_;
    std::string reply_;
    bool answered_ = false;
};

} // namespace

struct HttpServer::State {
    Handler handler;
    asio::io_context context{1};
    std::shared_ptr<Doorway> doorway = std::make_shared<Doorway>();
    tcp::acceptor acceptor{context};
    asio::steady_timer pause{context};
    std::list<std::weak_ptr<Connection>> connections; // oldest first
    std::thread thread;

    void accept() {
        acceptor.async_accept([this](ErrorCode error, tcp::socket socket) {
            if (!error) {
                admit(std::move(socket));
                return accept();
            }
            pause.expires_after(std::chrono::milliseconds(100)); // out of descriptors, most likely
            pause.async_wait([this](ErrorCode) { accept(); });
        });
    }

    /// The oldest connection is closed, because refusing new ones would let idle clients lock a scraper out.
    void admit(tcp::socket socket) {
        connections.remove_if([](const auto& connection) { return connection.expired(); });
        if (connections.size() >= connection_limit) {
            connections.front().lock()->close();
            connections.pop_front();
        }
        const auto connection = std::make_shared<Connection>(std::move(socket), handler, doorway);
        connections.push_back(connection);
        connection->start();
    }
};

HttpServer::HttpServer(int listener, bool is_ipv6, Handler handler) : state_(std::make_unique<State>()) {
    state_->handler = std::move(handler);
    state_->doorway->context = &state_->context;
    state_->acceptor.assign(is_ipv6 ? tcp::v6() : tcp::v4(), listener);
    state_->accept();
    state_->thread = std::thread([this] { state_->context.run(); });
}

HttpServer::~HttpServer() {
    state_->context.stop();
    state_->thread.join();
    const std::lock_guard lock(state_->doorway->mutex);
    state_->doorway->context = nullptr;
}

} // namespace gpuward::exporter
