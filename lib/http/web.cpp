#include "poolshift/http/web.hpp"

#include <curl/curl.h>

#include "poolshift/support/handle.hpp"

namespace poolshift::http {
namespace {

std::size_t discard(char* /*data*/, std::size_t /*one*/, std::size_t length, void* /*into*/) {
    return length;
}

}  // namespace

unsigned post_to_web(const Request& request, Millis timeout) {
    const Handle<CURL*, curl_easy_cleanup> owner(curl_easy_init());
    auto* curl = owner.get();
    if (curl == nullptr) throw std::bad_alloc();
    const Handle<curl_slist*, curl_slist_free_all> headers(
        curl_slist_append(nullptr, "Content-Type: application/json"));
    for (const auto& [name, value] : request.headers)
        curl_slist_append(headers.get(), (name + ": " + value).c_str());
    curl_easy_setopt(curl, CURLOPT_URL, request.target.c_str());
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, long{timeout.count()});
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, discard);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request.body.c_str());
    if (const auto result = curl_easy_perform(curl); result != CURLE_OK)
        throw Error(code::unreachable, curl_easy_strerror(result), "", Outcome::unknown);
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    return unsigned(status);
}

}  // namespace poolshift::http
