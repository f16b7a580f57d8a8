// Messages, exceptions, warnings and the log.
#include <cubinet/bridge/object.h>
#include <cubinet/device/checks.h>
#include <cubinet/support/comparisons.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sstream>

static int first_log_level() {
    const char* names[] = {"INFO", "WARNING", "ERROR", "FATAL"};
    const char* numbers[] = {"0", "1", "2", "3"};
    const char* wanted = getenv("TORCH_CPP_LOG_LEVEL");
    for (int level = 0; wanted && level <= c10::GLOG_FATAL; level++)
        if (!strcasecmp(wanted, names[level]) || !strcmp(wanted, numbers[level])) return level;
    return c10::GLOG_WARNING;
}

int FLAGS_caffe2_log_level = c10::GLOG_WARNING;

// This runs before the project's own initialisers, which may log or set the level.
__attribute__((constructor(101))) static void read_log_level() { FLAGS_caffe2_log_level = first_log_level(); }

namespace c10 {

Error::Error(std::string message, const std::string&, const void*) : message_(std::move(message)) {}

Error::Error(SourceLocation, std::string message) : message_(std::move(message)) {}

const char* Error::what() const noexcept { return context_.empty() ? message_.c_str() : with_context_.c_str(); }

void Error::add_context(std::string context) {
    context_.push_back(std::move(context));
    if (context_.size() == 1) with_context_ = message_ + " (" + context_[0] + ")";
    else with_context_ = message_ + "\n  " + Join("\n  ", context_);
}

void detail::torchCheckFail(const char*, const char*, uint32_t, const char* message) { throw Error(message); }

void detail::torchCheckFail(const char*, const char*, uint32_t, const std::string& message) { throw Error(message); }

void cuda::c10_cuda_check_implementation(int32_t status, const char* file, const char* function, uint32_t line, bool) {
    if (status == cudaSuccess) return;
    std::string reason = cudaGetErrorString(static_cast<cudaError_t>(status));
    C10_CUDA_CLEAR_ERROR();
    std::string message = str("CUDA error: ", reason, "\nThe check is in ", function, ", at ", file, ":", line,
                              ". A kernel that was launched earlier may be the cause.");
    throw AcceleratorError({function, file, line}, status, message);
}

}  // namespace c10

namespace cubinet {

TextStream::TextStream() : stream_(new std::ostringstream) {}

TextStream::~TextStream() { delete stream_; }

std::string TextStream::text() const { return static_cast<std::ostringstream*>(stream_)->str(); }

void warn(const char* category, const char* file, uint32_t line, const std::string& message) {
    static Callee helper = {"errors.warn", nullptr, nullptr};
    std::string text = c10::str(message, " (Triggered internally at ", file, ":", line, ".)");
    call_helper(helper, {value::text(category), value::bytes(text.data(), text.size())});
}

LogMessage::LogMessage(Level level, const char* file, int line)
    : level_(level), file_(file), line_(line), exceptions_before_(std::uncaught_exceptions()) {}

LogMessage::~LogMessage() noexcept(false) {
    bool part_has_thrown = std::uncaught_exceptions() > exceptions_before_;
    bool is_dropped = level_ < LEVEL_FATAL && level_ < FLAGS_caffe2_log_level;
    if (is_dropped || part_has_thrown) return;
    if (level_ == LEVEL_THROW) throw c10::Error(text_.text());
    const char* slash = strrchr(file_, '/');
    fprintf(stderr, "[%c %s:%d] %s\n", "IWEF"[level_], slash ? slash + 1 : file_, line_, text_.text().c_str());
    if (level_ == LEVEL_FATAL) abort();
}

}  // namespace cubinet
