/* The GIL, the turn and each thread's error. abi.h says what a library sees of them.
 *
 * A callback keeps the GIL if it can, since that is fastest. It runs without it where it might wait for another of the
 * library's threads, which needs the GIL to reach PyTorch.
 */
#pragma once

#define Py_LIMITED_API 0x030A0000
#include <Python.h>
#include <pthread.h>
#include <stdbool.h>

#include "../../../compiler/extension/include/cubinet/abi.h"
#include "../../../compiler/host/runtime/call.h"

#define OBJECT(handle) ((PyObject *)(handle))
#define HANDLE(object) ((cubinet_object *)(object))

/* It is never freed, as a library is never unloaded. */
struct cubinet_library {
    int (*entry)(cubinet_call *);
    cubinet_host *host;
    PyObject *fail;     /* raises the error for a call that did not simply return */
    bool is_concurrent; /* its code can run on two threads at once */
};

/* The innermost callback on a thread. */
typedef struct {
    cubinet_library *library; /* null if there is none */
    bool has_gil;             /* the library's code is running, with the GIL */
    PyThreadState *parked;    /* set while it does without */
} Frame;

typedef struct {
    Frame frame;
    bool has_turn;
    bool is_guest; /* a library started this thread, and whoever has the turn may be waiting for it */
    PyObject *error;
    struct View *retired_views; /* see `free_view` */
} Thread;

static _Thread_local Thread this_thread;
static uint64_t epoch = 1;

/* The GIL must be held. */
static void raise_epoch(void) { __atomic_store_n(&epoch, epoch + 1, __ATOMIC_RELAXED); }

/* The turn. The GIL guards it, and must be held for all of these, so it costs nothing until two threads want it. */

static struct {
    bool is_taken;
    bool is_wanted;
    /* A waiter sleeps until `wakings` changes. A semaphore would do, but would tie cubinet's wheel to glibc 2.34. */
    uint64_t wakings;
    pthread_mutex_t lock;
    pthread_cond_t woken;
} turn;

static void wake_waiters(void) {
    turn.is_wanted = false;
    pthread_mutex_lock(&turn.lock);
    turn.wakings++;
    pthread_cond_broadcast(&turn.woken);
    pthread_mutex_unlock(&turn.lock);
}

static void sleep_until_woken(void) {
    uint64_t seen = turn.wakings;
    turn.is_wanted = true;
    Py_BEGIN_ALLOW_THREADS
    pthread_mutex_lock(&turn.lock);
    while (turn.wakings == seen) pthread_cond_wait(&turn.woken, &turn.lock);
    pthread_mutex_unlock(&turn.lock);
    Py_END_ALLOW_THREADS
}

static inline void give_turn(Thread *thread) {
    if (!thread->has_turn) return;
    thread->has_turn = turn.is_taken = false;
    if (turn.is_wanted) wake_waiters();
}

static inline void take_turn(Thread *thread) {
    if (thread->has_turn) return;
    while (turn.is_taken) {
        if (!Py_IsInitialized()) return; /* Python may have ended the thread that has it */
        sleep_until_woken();
    }
    thread->has_turn = turn.is_taken = true;
}

static void set_turn(Thread *thread, bool wanted) {
    if (wanted) take_turn(thread);
    else give_turn(thread);
}

/* For the start, and for a forked child, which lacks any other thread that had the turn or wanted it. */
static void renew_turn(void) {
    turn.is_taken = this_thread.has_turn;
    turn.is_wanted = false;
    pthread_mutex_init(&turn.lock, NULL);
    pthread_cond_init(&turn.woken, NULL);
}

/* Visits: the time that a library spends in one of our functions */

typedef struct {
    Thread *thread; /* null if Python has shut down */
    bool had_gil, was_guest;
    PyGILState_STATE state;
} Visit;

static inline Visit begin_visit(void) {
    Thread *thread = &this_thread;
    __asm__("" : "+r"(thread)); /* or the compiler would look the address up again at each use */
    Visit visit = {thread, thread->frame.has_gil, thread->is_guest, PyGILState_LOCKED};
    if (visit.had_gil) {
        thread->frame.has_gil = false; /* since what we call may release it */
    } else if (Py_IsInitialized()) {
        visit.state = PyGILState_Ensure();
        thread->is_guest |= !thread->frame.library;
    } else {
        visit.thread = NULL;
    }
    return visit;
}

/* An exception leaves Python's state at once: a guest's state ends with its visit, and destructors may call Python. */
static void keep_error(Thread *thread) {
    PyObject *type, *error, *traceback, *older = thread->error;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    if (traceback) PyException_SetTraceback(error, traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    Py_XDECREF(older);
    thread->error = error;
}

static inline void end_visit(const Visit *visit) {
    if (visit->had_gil) {
        visit->thread->frame.has_gil = true;
    } else {
        visit->thread->is_guest = visit->was_guest;
        PyGILState_Release(visit->state);
    }
}

/* These end a visit with its result, which may be a failure. */
static inline cubinet_object *leave_with_object(const Visit *visit, PyObject *result) {
    if (!result) keep_error(visit->thread);
    end_visit(visit);
    return HANDLE(result);
}

static inline int64_t leave_with_status(const Visit *visit, int64_t status) {
    if (status < 0) keep_error(visit->thread);
    end_visit(visit);
    return status;
}

/* Begins a function of the API. `failure` is its result once Python has shut down. */
#define VISIT(failure) \
    Visit visit = begin_visit(); \
    if (!visit.thread) return failure

static cubinet_object *take_error(void) {
    PyObject *error = this_thread.error;
    this_thread.error = NULL;
    // While Python empties its modules, a helper can fail in any way. The library is told the true cause.
    return Py_IsInitialized() ? HANDLE(error) : NULL;
}

static int set_exclusive(int exclusive) {
    Thread *thread = &this_thread;
    Frame *frame = &thread->frame;
    bool had_turn = thread->has_turn;
    VISIT(had_turn);
    set_turn(thread, exclusive);
    raise_epoch();
    end_visit(&visit);
    if (!exclusive && frame->has_gil && Py_IsInitialized()) {
        frame->library->is_concurrent = true;
        frame->has_gil = false;
        frame->parked = PyEval_SaveThread();
    }
    return had_turn;
}
