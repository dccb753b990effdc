#include <fmt/core.h>

#include <algorithm>

#include "poolshift/support/handle.hpp"
#include "wire.hpp"

namespace poolshift::http {
namespace {

using Stream = asio::ssl::stream<beast::tcp_stream>;

/// Each holds four file descriptors.
constexpr std::size_t max_kept = 64;

Error failure(const std::string& url, Stream& stream, const boost::system::error_code& error,
              Outcome outcome) {
    if (error.category() != asio::error::get_ssl_category()) {
        return {code::unreachable,
                fmt::format("{}: {}", url,
                            error == beast::error::timeout ? "no answer in time" : error.message()),
                "Check that it runs.", outcome};
    }
    const auto verdict = SSL_get_verify_result(stream.native_handle());
    return {code::untrusted,
            verdict == X509_V_OK
                ? fmt::format("{} refuses this certificate: {}", url, error.message())
                : fmt::format("the certificate of {} is refused: {}", url,
                              X509_verify_cert_error_string(verdict)),
            "Check both clocks. Enrol whichever is expired or foreign with a new token and "
            "`poolshift join`.",
            outcome};
}

}  // namespace

/// One connection, made when it is first used.
class Client::Channel {
public:
    Channel(Tls& tls, std::string url) : url_(std::move(url)), settings_(tls.new_reference()) {}

    const std::string& url() const { return url_; }
    bool timed_out() const { return timed_out_; }
    bool usable(const SSL_CTX* settings) {
        return real_clock().now() < open_until_ && settings == settings_.native_handle();
    }

    Response send(const Callee& callee, const Request& request, Millis timeout) {
        Response response;
        context_.restart();
        asio::co_spawn(context_, call(callee, request, timeout, response),
                       [](const std::exception_ptr& thrown) {
                           if (thrown) std::rethrow_exception(thrown);
                       });
        try {
            context_.run();
        } catch (const boost::system::system_error& error) {
            timed_out_ = error.code() == beast::error::timeout;
            throw failure(url_, stream_, error.code(), peer_ ? Outcome::unknown : Outcome::known);
        }
        return response;
    }

private:
    awaitable<void> call(const Callee& callee, const Request& request, Millis timeout,
                         Response& response) {
        const auto url = Url::parse(url_);
        if (!peer_) {
            const auto addresses = resolve(context_, url);
            stream_.next_layer().expires_after(timeout);
            co_await stream_.next_layer().async_connect(addresses, use_awaitable);
            stream_.next_layer().socket().set_option(tcp::no_delay(true));
            co_await stream_.async_handshake(Stream::client, use_awaitable);
            peer_ = peer_of(stream_);
        } else {
            stream_.next_layer().expires_after(timeout);
        }
        const Peer peer = peer_.value();
        callee.check(peer);

        wire::request<wire::string_body> message(wire::string_to_verb(request.method),
                                                 request.target, http_1_1);
        message.set(wire::field::host, url.authority());
        for (const auto& [name, value] : request.headers) message.set(name, value);
        message.body() = request.body;
        finish(message, json_type, request.repeatable);
        co_await wire::async_write(stream_, message, use_awaitable);

        beast::flat_buffer buffer;
        wire::response_parser<wire::string_body> parser;
        parser.body_limit(max_response_bytes);
        co_await wire::async_read(stream_, buffer, parser, use_awaitable);
        response.status = parser.get().result_int();
        response.location = std::string(parser.get()[wire::field::location]);
        response.body = std::move(parser.get().body());
        const bool stays =
            request.repeatable && parser.keep_alive() && can_idle_before(peer.expires);
        open_until_ = stays ? real_clock().now() + transfer_time : Time();
    }

    std::string url_;
    asio::io_context context_{1};
    asio::ssl::context settings_;
    Stream stream_{context_, settings_};
    /// Known from the handshake on.
    std::optional<Peer> peer_;
    Time open_until_{};
    bool timed_out_ = false;
};

Client::Client(Tls& tls) : tls_(tls) {}
Client::~Client() = default;

std::unique_ptr<Client::Channel> Client::take(const std::string& url) {
    // A renewed certificate is shown at once.
    const Handle<SSL_CTX*, SSL_CTX_free> settings(tls_.new_reference());
    const std::scoped_lock lock(mutex_);
    std::erase_if(kept_, [&](const auto& channel) { return !channel->usable(settings.get()); });
    const auto found = std::ranges::find(kept_, url, &Channel::url);
    if (found == kept_.end()) return nullptr;
    auto channel = std::move(*found);
    kept_.erase(found);
    return channel;
}

void Client::keep(std::unique_ptr<Channel> channel) {
    const std::scoped_lock lock(mutex_);
    if (kept_.size() < max_kept) kept_.push_back(std::move(channel));
}

Response Client::send(const Callee& callee, const Request& request, Millis timeout) {
    if (auto channel = request.repeatable ? take(callee.url) : nullptr) {
        try {
            auto response = channel->send(callee, request, timeout);
            keep(std::move(channel));
            return response;
        } catch (const Error&) {
            // Otherwise the other side has closed it or been replaced, and a new one tells which.
            if (channel->timed_out()) throw;
        }
    }
    auto channel = std::make_unique<Channel>(tls_, callee.url);
    auto response = channel->send(callee, request, timeout);
    if (request.repeatable) keep(std::move(channel));
    return response;
}

}  // namespace poolshift::http
