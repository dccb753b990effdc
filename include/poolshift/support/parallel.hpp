#pragma once

#include <cstddef>
#include <functional>
#include <initializer_list>

namespace poolshift {

/// Calls `work` with each index below `count`, on at most `threads` threads. After a failure no
/// more calls start, and the first exception is thrown once the others have ended.
void for_each_index(std::size_t count, std::size_t threads,
                    const std::function<void(std::size_t)>& work);

using Calls = std::initializer_list<std::function<void()>>;
/// Makes each call on a thread of its own, and otherwise works like `for_each_index`.
void at_once(Calls calls);

}  // namespace poolshift
