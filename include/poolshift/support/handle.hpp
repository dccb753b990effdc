#pragma once

#include <memory>
#include <type_traits>

namespace poolshift {

template <auto release>
struct Releaser {
    template <class T>
    void operator()(T* pointer) const {
        release(pointer);
    }
};

/// Owns a C library's pointer, and passes it to `release` at the end.
template <class Pointer, auto release>
using Handle = std::unique_ptr<std::remove_pointer_t<Pointer>, Releaser<release>>;

}  // namespace poolshift
