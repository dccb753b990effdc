#pragma once

// Asio and Beast, for the server and the client. They are slow to compile, and go no further.

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/tcp_stream.hpp>
#include <boost/beast/http.hpp>

#include "poolshift/http/http.hpp"
#include "poolshift/http/tls.hpp"
#include "poolshift/support/url.hpp"

namespace poolshift::http {

namespace asio = boost::asio;
namespace beast = boost::beast;
namespace wire = beast::http;
using asio::awaitable;
using asio::use_awaitable;
using asio::ip::tcp;

inline constexpr unsigned http_1_1 = 11;

inline tcp::resolver::results_type resolve(asio::io_context& context, const Url& url) {
    return tcp::resolver(context).resolve(url.host, std::to_string(url.port),
                                          tcp::resolver::numeric_service);
}

template <class Stream>
Peer peer_of(Stream& stream) {
    return trust::describe(*SSL_get0_peer_certificate(stream.native_handle()));
}

/// Whether a connection may wait for another request, which must come before `limit`.
inline bool can_idle_before(Time limit) { return real_clock().now() + transfer_time < limit; }

template <class Message>
void finish(Message& message, const std::string& type, bool keep) {
    message.set(wire::field::content_type, type);
    message.keep_alive(keep);
    message.prepare_payload();
}

}  // namespace poolshift::http
