/* Programs that hang through everyday bugs. */
#include "test_program.h"

#include <cmath>
#include <cstdio>
#include <future>
#include <mutex>
#include <string>
#include <vector>

#include <sys/wait.h>
#include <unistd.h>

namespace
{

struct Pipe {
    int reader;
    int writer;
};

Pipe make_pipe()
{
    int ends[2];

    REQUIRE(pipe(ends) == 0);
    return {ends[0], ends[1]};
}

void write_all(int file, const char *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = write(file, bytes + done, size - done);

        REQUIRE(count > 0);
        done += count;
    }
}

OWN_FRAME std::string read_to_end(int file)
{
    std::string text;
    char block[4096];

    for (ssize_t count; (count = read(file, block, sizeof block)) > 0;)
        text.append(block, count);
    return text;
}

OWN_FRAME void encode_stream(int input, int output)
{
    char block[4096];

    for (ssize_t count; (count = read(input, block, sizeof block)) > 0;)
        write_all(output, block, count);
}

/* Writing everything before reading anything works only while the frame fits in the two pipes. */
void overfeed_encoder()
{
    const std::vector<char> frame(1920 * 1080 * 4, 1);
    Pipe raw = make_pipe();
    Pipe encoded = make_pipe();
    pid_t encoder = fork_child();

    if (encoder == 0) {
        close(raw.writer);
        close(encoded.reader);
        encode_stream(raw.reader, encoded.writer);
        _exit(0);
    }
    close(raw.reader);
    close(encoded.writer);
    /* Announced from here so that both culprits precede "reached". */
    announce("culprit %d %d", encoder, encoder);
    announce_stuck();
    write_all(raw.writer, frame.data(), frame.size());
    close(raw.writer);
    read_to_end(encoded.reader);
}

/* The parent never closes its copy of the write end, so the compiler's exit brings no EOF. */
void read_log_with_write_end_open()
{
    Pipe log = make_pipe();
    pid_t compiler = fork_child();

    if (compiler == 0) {
        dprintf(log.writer, "shader compiled\n");
        _exit(0);
    }
    REQUIRE(waitpid(compiler, nullptr, 0) == compiler);
    announce_stuck();
    read_to_end(log.reader);
}

int device_count();

OWN_FRAME void log_devices()
{
    announce_stuck();
    announce("%d devices", device_count());
}

/* The initialiser logs, and the logger calls the entry point that is still initialising. */
OWN_FRAME int device_count()
{
    static std::once_flag initialised;
    static int count;

    std::call_once(initialised, [] {
        count = 1;
        log_devices();
    });
    return count;
}

void reenter_initialiser()
{
    device_count();
}

/* Takes end of file for a short read. */
OWN_FRAME void read_tensor(int file, std::vector<char> &tensor)
{
    for (size_t done = 0; done < tensor.size();) {
        ssize_t count = read(file, tensor.data() + done, tensor.size() - done);

        REQUIRE(count >= 0);
        done += count;
    }
}

/* The file has no name and no other user, so it can never grow. */
void load_truncated_weights()
{
    std::vector<char> tensor(1 << 20);
    FILE *weights = std::tmpfile();

    REQUIRE(weights && ftruncate(fileno(weights), tensor.size() / 3) == 0);
    announce_stuck();
    read_tensor(fileno(weights), tensor);
}

/* Far from the origin the step is under half a unit in the last place, so depth stops growing. */
OWN_FRAME float thickest_fog(float depth, float far_plane, float step)
{
    float thickest = 0;

    for (; depth < far_plane; depth += step)
        thickest = std::fmax(thickest, std::sin(depth) * std::exp(-depth / far_plane));
    return thickest;
}

void march_ray_with_absorbed_step()
{
    auto tile = std::async(std::launch::async, [] {
        announce_stuck();
        return thickest_fog(32700, 100000, 0.001f);
    });

    announce("%f", tile.get());
}

std::mutex scene_lock;

/* Both threads wait under layers of the standard library's templates. */
OWN_FRAME void await_task_under_lock()
{
    std::lock_guard<std::mutex> held(scene_lock);
    auto task = std::async(std::launch::async, [] {
        announce_stuck();
        std::lock_guard<std::mutex> wanted(scene_lock);
    });

    announce_culprit();
    task.get();
}

} // namespace

const struct scenario scenarios[] = {
    {"overfed-encoder", overfeed_encoder},
    {"leaked-write-end", read_log_with_write_end_open},
    {"reentered-initialiser", reenter_initialiser},
    {"truncated-weights", load_truncated_weights},
    {"absorbed-ray-step", march_ray_with_absorbed_step},
    {"task-under-lock", await_task_under_lock},
    {nullptr, nullptr},
};
