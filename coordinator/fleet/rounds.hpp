#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <future>
#include <mutex>
#include <set>
#include <string>
#include <vector>

namespace poolshift {

/// Lets callers share one round of calls to every host. A caller joins only a round that has not
/// begun, so its answer is never older than its question.
template <class Answer>
class Rounds {
public:
    /// Runs one round, given the subjects of all the callers that share it.
    using Run = std::function<Answer(const std::vector<std::string>&)>;

    Answer ask(const std::vector<std::string>& subjects, const Run& run) {
        std::unique_lock lock(mutex_);
        subjects_.insert(subjects.begin(), subjects.end());
        if (const auto answer = next_; answer.valid()) {
            lock.unlock();
            return answer.get();
        }
        std::packaged_task<Answer(const std::vector<std::string>&)> round(run);
        const auto answer = next_ = round.get_future().share();
        // A host that is down holds a round up for long, and must not hold up two in a row.
        ended_.wait_for(lock, std::chrono::milliseconds(500), [&] { return running_ == 0; });
        const std::vector all(subjects_.begin(), subjects_.end());
        subjects_.clear();
        next_ = {};
        ++running_;
        lock.unlock();
        round(all);
        lock.lock();
        --running_;
        ended_.notify_all();
        lock.unlock();
        return answer.get();
    }

private:
    std::mutex mutex_;
    std::condition_variable ended_;
    std::size_t running_ = 0;
    /// These two belong to the round that has not begun.
    std::set<std::string> subjects_;
    std::shared_future<Answer> next_;
};

}  // namespace poolshift
