#include "cli/merge/reader.h"

#include "cli/common/terminal.h"
#include "cli/input/files.h"
#include "diagnose/job/position.h"
#include "lib/base/each.h"
#include "report/job/facts-reader.h"
#include "report/job/merged-json.h"

static constexpr unsigned MAX_READERS = 8;

/* Thousands of ranks have only a few distinct stacks, so each is stored once. */
typedef struct {
    GMutex mutex;
    GHashTable *stacks; /* A set of Position.frames, which the processes own. */
} StackPool;

typedef struct {
    const InputFile *file;
    const char *slurm_job;
    StackPool *stack_pool;
    MergeInput result;
} ReadTask;

static void free_skipped_file(void *item)
{
    SkippedFile *file = item;
    g_free(file->name);
    g_free(file->reason);
    g_free(file);
}

static void add_skip(void *data, const char *name, const char *reason)
{
    ReadTask *task = data;
    const SkippedFile file = {g_strdup(name), g_strdup(reason)};
    g_ptr_array_add(task->result.skipped_files, g_memdup2(&file, sizeof(file)));
}

static void share_stack(StackPool *pool, Position *position)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pool->mutex);
    GArray *shared = g_hash_table_lookup(pool->stacks, position->frames);
    if (shared) {
        g_array_unref(position->frames);
        position->frames = g_array_ref(shared);
    } else {
        g_hash_table_add(pool->stacks, position->frames);
    }
}

static void add_report(void *data, const char *name, const RawReport *report)
{
    static int read_count;
    ReadTask *task = data;
    progress_show("Reading bundle %d", g_atomic_int_add(&read_count, 1) + 1);
    g_auto(FactsReader) reader = {};
    g_autoptr(ProcessFacts) process = facts_reader_read_process(&reader, name, report);
    if (!process) {
        add_skip(task, name, "a damaged bundle: its threads cannot be read");
        return;
    }
    task->result.bundle_count++;
    if (task->slurm_job && !raw_report_is_in_slurm_job(report, task->slurm_job))
        return;
    bool needs_other_thread = position_set_from_main_thread(process, &reader.thread);
    while (needs_other_thread && facts_reader_read_thread(&reader))
        needs_other_thread = !position_set_from_other_thread(process, &reader.thread);
    share_stack(task->stack_pool, &process->position);
    g_ptr_array_add(task->result.processes, g_steal_pointer(&process));
}

static void run_task(void *item, void *)
{
    ReadTask *task = item;
    const MergeInput *result = &task->result;
    input_file_scan(task->file, &(InputVisitor){add_report, add_skip, task});
    /* A file that is one bundle needs no path inside it. */
    if (result->bundle_count == 1 && result->skipped_files->len == 0 && !task->file->selection)
        FOR_EACH(ProcessFacts, process, result->processes) {
            g_free(process->bundle);
            process->bundle = g_strdup(task->file->name);
        }
}

MergeInput *merge_input_read(const char *const *paths, const char *slurm_job, GError **error)
{
    g_autoptr(GArray) files = input_files_new();
    for (; *paths; paths++)
        if (!input_files_add(files, *paths, error))
            return nullptr;
    g_autoptr(GHashTable) stacks = g_hash_table_new(position_frames_hash, position_frames_equal);
    StackPool stack_pool = {.stacks = stacks};
    g_mutex_init(&stack_pool.mutex);
    g_autoptr(GArray) tasks = g_array_new(FALSE, FALSE, sizeof(ReadTask));
    FOR_EACH_VALUE(InputFile, file, files) {
        const ReadTask task = {
            file, slurm_job, &stack_pool, {g_ptr_array_new(), g_ptr_array_new(), 0}};
        g_array_append_val(tasks, task);
    }
    int reader_count = (int)MIN(g_get_num_processors(), MAX_READERS);
    GThreadPool *pool = g_thread_pool_new(run_task, nullptr, reader_count, FALSE, nullptr);
    FOR_EACH_VALUE(ReadTask, task, tasks)
        g_thread_pool_push(pool, task, nullptr);
    g_thread_pool_free(pool, FALSE, TRUE);
    g_mutex_clear(&stack_pool.mutex);

    MergeInput input = {.processes = g_ptr_array_new_with_free_func(process_facts_free),
                        .skipped_files = g_ptr_array_new_with_free_func(free_skipped_file)};
    FOR_EACH_VALUE(ReadTask, task, tasks) {
        g_ptr_array_extend_and_steal(input.processes, task->result.processes);
        g_ptr_array_extend_and_steal(input.skipped_files, task->result.skipped_files);
        input.bundle_count += task->result.bundle_count;
    }
    return g_memdup2(&input, sizeof(input));
}

void merge_input_free(MergeInput *input)
{
    g_ptr_array_unref(input->processes);
    g_ptr_array_unref(input->skipped_files);
    g_free(input);
}
