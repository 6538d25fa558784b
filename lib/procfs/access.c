#include "lib/procfs/access.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/pidfd.h>

#include "lib/abi/fd-passing.h"
#include "lib/base/error.h"
#include "lib/base/files.h"

static double timeout_seconds = 5;
static GMutex overdue_mutex;
static GHashTable *overdue_replies; /* Pid to the socket on which its reply is expected. */

typedef enum {
    WANT_MEMORY,
    WANT_SYSTEM_CALL,
    WANT_DESCRIPTOR,
    WANT_PTRACE_SAMPLE,
} Want;

typedef struct {
    Want want;
    pid_t pid;
    int detail; /* The thread, descriptor or kind of ptrace sample. */
    int reply_to;
} Question;

typedef struct {
    int error;
    int abi_index;
    PtraceSample ptrace_sample; /* Its words also carry text. */
} Answer;

/* Returns a descriptor, or -1. */
static int carry_out(const Question *question, Answer *answer)
{
    PtraceSample *ptrace_sample = &answer->ptrace_sample;
    int fd = -1;
    bool succeeded;
    ptrace_sample->size = 0;
    answer->abi_index = 0;
    if (question->want == WANT_MEMORY) {
        g_autofree char *path = g_strdup_printf("/proc/%d/mem", question->pid);
        succeeded = (fd = open(path, O_RDONLY | O_CLOEXEC)) >= 0;
    } else if (question->want == WANT_DESCRIPTOR) {
        auto_fd int pidfd = pidfd_open(question->pid, 0);
        succeeded = (fd = pidfd_getfd(pidfd, question->detail, 0)) >= 0;
    } else if (question->want == WANT_SYSTEM_CALL) {
        g_autofree char *text =
            read_file("/proc/%d/task/%d/syscall", question->pid, question->detail);
        if ((succeeded = text != nullptr))
            ptrace_sample->size =
                g_strlcpy((char *)ptrace_sample->words, text, sizeof(ptrace_sample->words)) + 1;
    } else if ((succeeded = ptrace_take_sample(question->pid, (PtraceSampleKind)question->detail,
                                               ptrace_sample))) {
        answer->abi_index = ptrace_sample->registers.abi->index;
    }
    answer->error = succeeded ? 0 : errno;
    return fd;
}

static int ancestor_fd(void)
{
    const char *number = g_getenv(ANCESTOR_FD_VARIABLE);
    return number ? (int)strtol(number, nullptr, 10) : -1;
}

void access_set_timeout(double seconds)
{
    timeout_seconds = seconds;
}

static bool wait_until_readable(int socket, double seconds)
{
    struct pollfd event = {.fd = socket, .events = POLLIN};
    return TEMP_FAILURE_RETRY(poll(&event, 1, (int)(seconds * 1000))) > 0;
}

static gboolean has_reply(void *, void *socket, void *)
{
    return wait_until_readable(GPOINTER_TO_INT(socket), 0);
}

static void close_socket(void *socket)
{
    close(GPOINTER_TO_INT(socket));
}

static bool is_reply_overdue(pid_t pid)
{
    g_mutex_lock(&overdue_mutex);
    if (!overdue_replies)
        overdue_replies = g_hash_table_new_full(nullptr, nullptr, nullptr, close_socket);
    bool is_overdue = false;
    void *socket;
    if (g_hash_table_lookup_extended(overdue_replies, GINT_TO_POINTER(pid), nullptr, &socket))
        is_overdue = !has_reply(nullptr, socket, nullptr);
    if (!is_overdue)
        g_hash_table_foreach_remove(overdue_replies, has_reply, nullptr);
    g_mutex_unlock(&overdue_mutex);
    return is_overdue;
}

/* Takes `socket`. */
static void add_overdue_reply(pid_t pid, int socket)
{
    g_mutex_lock(&overdue_mutex);
    g_hash_table_insert(overdue_replies, GINT_TO_POINTER(pid), GINT_TO_POINTER(socket));
    g_mutex_unlock(&overdue_mutex);
}

static int ask_ancestor(const Question *question, Answer *answer)
{
    int ends[2];
    int fd = -1;
    if (is_reply_overdue(question->pid)) {
        answer->error = ETIMEDOUT;
        return -1;
    }
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    auto_fd int replies = ends[0];
    bool was_sent = send_with_fd(ancestor_fd(), question, sizeof(*question), ends[1]) > 0;
    close(ends[1]);
    if (was_sent && wait_until_readable(replies, timeout_seconds)) {
        (void)receive_with_fd(replies, answer, sizeof(*answer), &fd);
    } else if (was_sent) {
        add_overdue_reply(question->pid, fd_steal(&replies));
        answer->error = ETIMEDOUT;
    }
    return fd;
}

static int obtain(Question question, Answer *answer)
{
    int fd = carry_out(&question, answer);
    if ((answer->error == EPERM || answer->error == EACCES) && ancestor_fd() >= 0)
        fd = ask_ancestor(&question, answer);
    errno = answer->error;
    return fd;
}

int access_memory(pid_t tid)
{
    Answer answer;
    return obtain((Question){WANT_MEMORY, .pid = tid}, &answer);
}

char *access_system_call(pid_t pid, pid_t tid)
{
    Answer answer;
    obtain((Question){WANT_SYSTEM_CALL, pid, .detail = tid}, &answer);
    return answer.error
               ? nullptr
               : g_strndup((const char *)answer.ptrace_sample.words, answer.ptrace_sample.size);
}

int access_descriptor(pid_t pid, int fd)
{
    Answer answer;
    return obtain((Question){WANT_DESCRIPTOR, pid, .detail = fd}, &answer);
}

bool access_ptrace_sample(pid_t tid, PtraceSampleKind kind, PtraceSample *ptrace_sample)
{
    Answer answer;
    obtain((Question){WANT_PTRACE_SAMPLE, tid, .detail = (int)kind}, &answer);
    if (answer.error)
        return false;
    memcpy(ptrace_sample, &answer.ptrace_sample,
           offsetof(PtraceSample, words) + answer.ptrace_sample.size);
    ptrace_sample->registers.abi = abi_get(answer.abi_index);
    return true;
}

static void answer_question(void *item, void *)
{
    g_autofree Question *question = item;
    Answer answer = {};
    auto_fd int fd = carry_out(question, &answer);
    (void)send_with_fd(question->reply_to, &answer,
                       offsetof(Answer, ptrace_sample.words) + answer.ptrace_sample.size, fd);
    close(question->reply_to);
}

/* Any answer can block behind a hung process, so each gets a thread. */
static void *take_questions(void *socket)
{
    GThreadPool *servers = g_thread_pool_new(answer_question, nullptr, -1, FALSE, nullptr);
    Question question;
    for (int fd; receive_with_fd(GPOINTER_TO_INT(socket), &question, sizeof(question), &fd) > 0;) {
        question.reply_to = fd;
        g_thread_pool_push(servers, g_memdup2(&question, sizeof(question)), nullptr);
    }
    g_thread_pool_free(servers, TRUE, FALSE);
    return nullptr;
}

void access_serve(int socket)
{
    g_thread_unref(g_thread_new("ancestor", take_questions, GINT_TO_POINTER(socket)));
}

void access_renounce(void)
{
    if (ancestor_fd() >= 0)
        close(ancestor_fd());
}
