// The comparing checks, which take more of their message through `<<`, and the messages that logging shares with them.
#pragma once

#include <cubinet/errors.h>

// The least level that is logged. Each extension has its own, which starts as $TORCH_CPP_LOG_LEVEL says, or at WARNING.
extern int FLAGS_caffe2_log_level;

namespace c10 {

constexpr int GLOG_INFO = 0, GLOG_WARNING = 1, GLOG_ERROR = 2, GLOG_FATAL = 3;
inline void ShowLogInfoToStderr() { FLAGS_caffe2_log_level = GLOG_INFO; }

}  // namespace c10

namespace cubinet {

// Gathers a message, and acts on it at the end of the statement.
class LogMessage {
public:
    // A message goes to the standard error if its level is logged. FATAL then aborts, and THROW is a `c10::Error`.
    enum Level { LEVEL_INFO, LEVEL_WARNING, LEVEL_ERROR, LEVEL_FATAL, LEVEL_THROW };

    LogMessage(Level level, const char* file, int line);
    ~LogMessage() noexcept(false);
    std::ostream& stream() { return text_.stream(); }

private:
    Level level_;
    const char* file_;
    int line_;
    int exceptions_before_;
    TextStream text_;
};

// Makes a chain of `<<` void, since `&` binds more loosely.
struct EndOfMessage {
    void operator&(const std::ostream&) const {}
};

template <class T>
T&& not_null(T&& pointer, const char* text) {
    TORCH_CHECK(pointer != nullptr, "Check failed: '", text, "' must be non NULL. ");
    return static_cast<T&&>(pointer);
}

}  // namespace cubinet

#define CUBINET_LOG(level) ::cubinet::LogMessage(::cubinet::LogMessage::level, __FILE__, __LINE__).stream()
#define CUBINET_LOG_UNLESS(level, condition) (condition) ? (void)0 : ::cubinet::EndOfMessage() & CUBINET_LOG(level)
#define CUBINET_COMPARE(level, a, b, op) \
    CUBINET_LOG_UNLESS(level, (a) op (b)) << "Check failed: " #a " " #op " " #b " (" << (a) << " vs. " << (b) << "). "
#ifdef NDEBUG
#define CUBINET_IF_DEBUG while (false)
#else
#define CUBINET_IF_DEBUG
#endif

#define TORCH_CHECK_OP(a, b, op) CUBINET_COMPARE(LEVEL_THROW, a, b, op)
#define TORCH_CHECK_NOTNULL(pointer) ::cubinet::not_null(pointer, #pointer)
#define TORCH_DCHECK_NOTNULL(pointer) CUBINET_IF_DEBUG TORCH_CHECK_NOTNULL(pointer)
#define TORCH_CHECK_EQ(a, b) TORCH_CHECK_OP(a, b, ==)
#define TORCH_CHECK_NE(a, b) TORCH_CHECK_OP(a, b, !=)
#define TORCH_CHECK_LT(a, b) TORCH_CHECK_OP(a, b, <)
#define TORCH_CHECK_LE(a, b) TORCH_CHECK_OP(a, b, <=)
#define TORCH_CHECK_GT(a, b) TORCH_CHECK_OP(a, b, >)
#define TORCH_CHECK_GE(a, b) TORCH_CHECK_OP(a, b, >=)
#define TORCH_DCHECK_EQ(a, b) CUBINET_IF_DEBUG CUBINET_COMPARE(LEVEL_FATAL, a, b, ==)
#define TORCH_DCHECK_NE(a, b) CUBINET_IF_DEBUG CUBINET_COMPARE(LEVEL_FATAL, a, b, !=)
#define TORCH_DCHECK_LT(a, b) CUBINET_IF_DEBUG CUBINET_COMPARE(LEVEL_FATAL, a, b, <)
#define TORCH_DCHECK_LE(a, b) CUBINET_IF_DEBUG CUBINET_COMPARE(LEVEL_FATAL, a, b, <=)
#define TORCH_DCHECK_GT(a, b) CUBINET_IF_DEBUG CUBINET_COMPARE(LEVEL_FATAL, a, b, >)
#define TORCH_DCHECK_GE(a, b) CUBINET_IF_DEBUG CUBINET_COMPARE(LEVEL_FATAL, a, b, >=)

#define CAFFE_THROW(...) AT_ERROR(__VA_ARGS__)
#define CAFFE_ENFORCE(condition, ...) \
    TORCH_CHECK(condition, "[enforce fail at " __FILE__ ":", __LINE__, "] " #condition ". ", ##__VA_ARGS__)
