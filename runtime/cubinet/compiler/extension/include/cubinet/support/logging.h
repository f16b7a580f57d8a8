// LOG, CHECK and their kin. Projects define these too, so a header has them only if PyTorch's does.
#pragma once

#include <cubinet/support/comparisons.h>

// A project may have its own of these short names, or glog's.
#ifndef LOG
#define LOG(level) CUBINET_LOG(LEVEL_##level)
#endif
#ifndef LOG_IF
#define LOG_IF(level, condition) CUBINET_LOG_UNLESS(LEVEL_##level, !(condition))
#endif
#ifndef DLOG
#define DLOG(level) CUBINET_IF_DEBUG CUBINET_LOG(LEVEL_##level)
#endif
#ifndef VLOG
#define VLOG(verbosity) CUBINET_LOG_UNLESS(LEVEL_INFO, FLAGS_caffe2_log_level > -(verbosity))
#endif
#ifndef VLOG_IS_ON
#define VLOG_IS_ON(verbosity) (FLAGS_caffe2_log_level <= -(verbosity))
#endif
#ifndef VLOG_IF
#define VLOG_IF(verbosity, condition) CUBINET_LOG_UNLESS(LEVEL_INFO, !(VLOG_IS_ON(verbosity) && (condition)))
#endif
#ifndef CHECK
#define CHECK(condition) CUBINET_LOG_UNLESS(LEVEL_FATAL, condition) << "Check failed: " #condition " "
#endif
#ifndef DCHECK
#define DCHECK(condition) CUBINET_IF_DEBUG CHECK(condition)
#endif

// Older spellings.
#ifndef CHECK_EQ
#define CHECK_EQ TORCH_CHECK_EQ
#define CHECK_NE TORCH_CHECK_NE
#define CHECK_LT TORCH_CHECK_LT
#define CHECK_LE TORCH_CHECK_LE
#define CHECK_GT TORCH_CHECK_GT
#define CHECK_GE TORCH_CHECK_GE
#endif
#ifndef DCHECK_EQ
#define DCHECK_EQ TORCH_DCHECK_EQ
#define DCHECK_NE TORCH_DCHECK_NE
#define DCHECK_LT TORCH_DCHECK_LT
#define DCHECK_LE TORCH_DCHECK_LE
#define DCHECK_GT TORCH_DCHECK_GT
#define DCHECK_GE TORCH_DCHECK_GE
#endif
