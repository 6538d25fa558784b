#include <string.h>

#include "lib/base/clock.h"
#include "lib/base/redact-command.h"
#include "lib/base/words.h"

static constexpr guint32 SEED = 15;
static constexpr size_t LEAK_LENGTH = 7;

static bool has_test_path(void *, const char *path)
{
    static const char *const paths[] = {"conf.yaml", "scene.blend", "./solver",     "/data/",
                                        "/opt/lib",  "/usr/bin/ls", "/usr/include", nullptr};
    return g_strv_contains(paths, path);
}

static const PathLookup lookup = {has_test_path, nullptr};

/* The arguments of `line` are separated by "|". */
static char *redact_line(Redactor *redactor, const char *line)
{
    g_auto(GStrv) command = g_strsplit(line, "|", -1);
    g_auto(GStrv) redacted = redact_command(redactor, command, nullptr, &lookup);
    return g_strjoinv("|", redacted);
}

static char *substitute(const char *form, const char *placeholder, const char *value)
{
    g_auto(GStrv) parts = g_strsplit(form, placeholder, -1);
    return g_strjoinv(value, parts);
}

static void test_ordinary_commands_are_kept(void)
{
    static const char *const lines[] = {
        "python train.py --lr 3e-4 --config conf.yaml --max-tokens 512 --steps=100000",
        "python3.11 -u -m torch.distributed.run --nproc_per_node=8 --master-port 29500 train.py",
        "torchrun --nnodes 1:4 --rdzv-backend c10d --rdzv-endpoint localhost:29400 -m pkg.main",
        "mpirun -np 4 --bind-to core python sim.py --device cuda:0 --dtype bf16 --context 131072",
        "/usr/lib/xorg/Xorg :0 -nolisten tcp -noreset vt7 -screen 0 1920x1080x24",
        "java -Xmx4g -XX:+UseG1GC -Dserver.port=8080 -jar app.jar",
        "java -cp lib.jar com.example.Main 3",
        "blender -b scene.blend -E CYCLES -f 1 -- --cycles-device OPTIX",
        "./solver -j8 -I/usr/include -1 0.001 0,1,2,3,4,5,6,7 optimizer.lr=0.5 -",
        "nginx: worker process",
        "ray::IDLE",
        "-bash",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++) {
        g_autoptr(Redactor) redactor = redactor_new();
        g_autofree char *arguments = substitute(lines[i], " ", "|");
        g_autofree char *redacted_arguments = redact_line(redactor, arguments);
        g_autofree char *redacted_title = redact_line(redactor, lines[i]);
        g_assert_cmpstr(redacted_arguments, ==, arguments);
        g_assert_cmpstr(redacted_title, ==, lines[i]);
    }
}

static void test_dropped_values_leave_their_context(void)
{
    static const char *const cases[][2] = {
        {"mysql|-phunter|--db-pass=hunter|--user|bob:hunter",
         "mysql|-p***|--db-pass=***|--user|***"},
        {"app|https://host/hook|/data/new|--otp|493817", "app|https://***|/data/***|--otp|***"},
        {"python|-c|token = 'x'|-m|hunter", "python|-c|***|-m|***"},
        {"python|-u|./solver|-m|hunter", "python|-u|./solver|-m|***"},
        {"java|-jar|./solver|Hunter", "java|-jar|./solver|***"},
        {"python|a.py|-m|hunter", "python|a.py|-m|***"},
        {"sh|-c|ls -l 'a b' && ./solver --key x1y2", "sh|-c|ls -l *** && ./solver --key ***"},
        {"app|4111-1111-1111-1111|4111,1111,1111,1111", "app|***|***"},
        {"app: bob hunter||||", "app: *** ***"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Redactor) redactor = redactor_new();
        g_autofree char *redacted = redact_line(redactor, cases[i][0]);
        g_assert_cmpstr(redacted, ==, cases[i][1]);
    }
}

static char *generate_secret(GRand *random)
{
    static const char *const alphabets[] = {
        G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS,
        G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_",
        G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "+/",
        G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "!$%&*=@#:?",
        G_CSET_DIGITS "abcdef",
        G_CSET_a_2_z,
        G_CSET_A_2_Z G_CSET_DIGITS,
        G_CSET_DIGITS,
    };
    const char *alphabet = alphabets[g_rand_int_range(random, 0, G_N_ELEMENTS(alphabets))];
    size_t length = (size_t)g_rand_int_range(random, 10, 48);
    char *secret = g_malloc0(length + 1);
    for (size_t i = 0; i < length; i++)
        secret[i] = alphabet[g_rand_int_range(random, 0, (gint32)strlen(alphabet))];
    return secret;
}

static void assert_no_leak(const char *secret, const char *input, const char *output)
{
    for (const char *part = secret; strlen(part) >= LEAK_LENGTH; part++)
        if (memmem(output, strlen(output), part, LEAK_LENGTH))
            g_error("input \"%s\" gave \"%s\"", input, output);
}

static void test_random_secrets_are_dropped(void)
{
    static const char *const forms[] = {
        "{}",
        "-p{}",
        "-p|{}",
        "-u|bob:{}",
        "-ubob:{}",
        "--db-pass={}",
        "--jwt|{}",
        "--user|bob:{}",
        "--user=bob%{}",
        "--|{}",
        "hf_{}",
        "sk-ant-{}",
        "{}==",
        "-token|{}",
        "-token={}",
        "-Ddb.pw={}",
        "/pass:{}",
        "DB={}",
        "--env=DB={}",
        "--set|a.b={},c=1",
        "--opts|a=1,b={}",
        "https://host/a?b=1&sig={}",
        "https://hooks.example/services/T0/B0/{}",
        "https://{}@host/repo.git",
        "https://{}.example/",
        "https://host/#{}",
        "--url=redis://:{}@host:6379/0",
        "jdbc:mysql://host/db?p={}",
        "host/bot{}/send",
        "bob/{}@db",
        "Server=db;Uid=bob;Pwd={};",
        "-H|X-Custom: {}",
        "-H|Authorization: Bearer {}",
        "-d|{\"a\": \"{}\"}",
        "-c|token = '{}'",
        "-c|import os\nlogin(\"{}\")",
        "-c|echo {} > x",
        "-c|ls -p{} --a {} 'b {}'",
        "-e|connect('{}')",
        "/data/{}",
        "--out=/data/{}/x",
        "8:{}",
        "cuda:{}",
        "a.py|-m|{}",
    };
    static const char *const programs[] = {"app", "python3", "sh", "/opt/app/server", "app:"};
    g_autoptr(GRand) random = g_rand_new_with_seed(SEED);
    for (size_t i = 0; i < 200 * G_N_ELEMENTS(forms); i++) {
        g_autoptr(Redactor) redactor = redactor_new();
        g_autofree char *secret = generate_secret(random);
        g_autofree char *arguments = substitute(forms[i % G_N_ELEMENTS(forms)], "{}", secret);
        g_autofree char *line = g_strjoin(
            "|", programs[g_rand_int_range(random, 0, G_N_ELEMENTS(programs))], arguments, nullptr);
        g_autofree char *title = substitute(line, "|", " ");
        g_autofree char *redacted = redact_line(redactor, g_rand_boolean(random) ? line : title);
        assert_no_leak(secret, line, redacted);

        char name[TASK_NAME_SIZE];
        g_strlcpy(name, title, sizeof(name));
        (void)redact_task_name(redactor, name);
        assert_no_leak(secret, title, name);

        /* Punctuation would split the secret into several components of a path. */
        if (run_get_length(secret) == strlen(secret) && !run_is_word(secret, strlen(secret))) {
            g_autofree char *path = g_strconcat("/tmp/cache-", secret, ".lock", nullptr);
            g_autofree char *redacted_path = redact_text(redactor, path, TEXT_PATH);
            assert_no_leak(secret, line, redacted_path);
        }
    }
}

static void test_ordinary_task_names_are_kept(void)
{
    static const char *const names[] = {
        "worker-1",        "llvmpipe-12",     "cuda00001400006", "cuda-EvtHandlr",
        "pt_nccl_watchdg", "C2 CompilerThre", "GC Thread#0",     "Isolated Web Co",
        "Xorg:gdrv0",      "SDLAudioP15",     "QXcbEventQueue",  "av:h264:df0",
        "Thread-1 (run)",  "[pango] FcInit",  "CPU 0/KVM",       "tf_XLATfrtCpuCl",
        "http-nio-8080-e", "ZMQbg/IO/0",      "NCCL Service 0",  "python3.11",
        "jemalloc_bg_thd", "Cyberpunk2077.e", "tmux: server",    "qtp1234567-23",
        "V8 DefaultWorke",
    };
    g_autoptr(Redactor) redactor = redactor_new();
    g_free(redact_line(redactor, "python3.11|--role|worker|--driver|llvmpipe|-c|Thread()"));
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        char name[TASK_NAME_SIZE];
        g_strlcpy(name, names[i], sizeof(name));
        (void)redact_task_name(redactor, name);
        g_assert_cmpstr(name, ==, names[i]);
    }
}

static void test_task_names_are_truncated_without_the_title(void)
{
    static const char *const cases[][2] = {
        {"app -phunter", "app -p***"},     {"app --jwt abcde", "app --jwt ***"},
        {"app key=hunter", "app key=***"}, {"amqp://bob:hunt", "amqp://***"},
        {"app b:hunter@db", "app b:***"},  {"hf_aK3xQ9mZp2Lw", "***"},
        {"app x7kq2mfz", "app ***"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        char name[TASK_NAME_SIZE];
        g_strlcpy(name, cases[i][0], sizeof(name));
        g_assert_true(redact_task_name(nullptr, name));
        g_assert_cmpstr(name, ==, cases[i][1]);
        g_assert_false(redact_task_name(nullptr, name));
    }
}

static void test_paths_lose_only_values(void)
{
    static const char *const cases[][2] = {
        {"/tmp/hunter2.lock", "/tmp/***"},
        {"/tmp/a/x.123e4567-e89b-12d3-a456-426614174000/b", "/tmp/a/x.***/b"},
        {"/tmp/page?a=1&sig=x", "/tmp/page?***"},
        {"/tmp/page%3Fsig%3Dx", "/tmp/page%***"},
        {"/run/gvfs/bob:x@host/a", "/run/gvfs/bob:***/a"},
        {"/data/epoch=3-step=100.ckpt", "/data/epoch=3-step=100.ckpt"},
        {"/usr/local/cuda/lib64/libcudart.so.12", "/usr/local/cuda/lib64/libcudart.so.12"},
        {"/tmp/#1234 (deleted)", "/tmp/#1234 (deleted)"},
    };
    g_autoptr(Redactor) redactor = redactor_new();
    g_free(redact_line(redactor, "app|-phunter2|123e4567-e89b-12d3-a456-426614174000|local"));
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *redacted = redact_text(redactor, cases[i][0], TEXT_PATH);
        g_assert_cmpstr(redacted, ==, cases[i][1]);
    }
}

static void test_settings_and_logs(void)
{
    g_autoptr(Redactor) redactor = redactor_new();
    g_auto(GStrv) environment = g_strsplit(
        "HOME=/opt/lib NCCL_DEBUG=INFO RADV_DEBUG=hang,nocache NCCL_IB_HCA=mlx5_0:1 DISPLAY=:0 "
        "CUDA_VISIBLE_DEVICES=GPU-8932f937-d72c-4106-c12f-20bd9faed9f6 NCCL_PLUGIN_PW=hunter "
        "MESA_DEBUG=aK3xQ9mZp2Lw LD_LIBRARY_PATH=/opt/lib:/mnt/hunter",
        " ", -1);
    g_auto(GStrv) settings = redact_environment(redactor, environment, &lookup);
    g_autofree char *line = g_strjoinv(" ", settings);
    g_assert_cmpstr(line, ==,
                    "NCCL_DEBUG=INFO RADV_DEBUG=hang,nocache NCCL_IB_HCA=mlx5_0:1 DISPLAY=:0 "
                    "CUDA_VISIBLE_DEVICES=GPU-8932f937-d72c-4106-c12f-20bd9faed9f6 "
                    "NCCL_PLUGIN_PW=*** MESA_DEBUG=*** LD_LIBRARY_PATH=/opt/lib:***");
    g_autofree char *log = redact_log(
        redactor,
        "Kernel command line: nvidia-drm.modeset=1 iscsi=hunter\n(==) seat aK3xQ9mZp2Lw ok\n");
    g_assert_cmpstr(log, ==,
                    "Kernel command line: nvidia-drm.modeset=1 iscsi=***\n(==) seat *** ok\n");
}

static double measure_redaction(const char *unit, size_t count)
{
    g_autoptr(GString) text = g_string_new(nullptr);
    for (size_t i = 0; i < count; i++)
        g_string_append(text, unit);
    double start = thread_cpu_seconds();
    g_autoptr(Redactor) redactor = redactor_new();
    char *command[] = {"sh", "-c", text->str, text->str, nullptr};
    g_strfreev(redact_command(redactor, command, nullptr, &lookup));
    g_strfreev(redact_command(redactor, command + 2, nullptr, &lookup));
    g_free(redact_text(redactor, text->str, TEXT_PATH));
    g_free(redact_log(redactor, text->str));
    return thread_cpu_seconds() - start;
}

static void test_time_is_linear(void)
{
    static const char *const units[] = {"http://a:b", "a:",  "a=1", "-", "sh -c ",
                                        "'",          "a1B", "/",   "\n"};
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++)
        /* With 16 times the input, quadratic time would be 256 times as long. */
        g_assert_cmpfloat(measure_redaction(units[i], 32000), <,
                          64 * measure_redaction(units[i], 2000) + 0.02);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, nullptr);
    g_test_add_func("/redact/ordinary-commands", test_ordinary_commands_are_kept);
    g_test_add_func("/redact/context", test_dropped_values_leave_their_context);
    g_test_add_func("/redact/ordinary-names", test_ordinary_task_names_are_kept);
    g_test_add_func("/redact/names", test_task_names_are_truncated_without_the_title);
    g_test_add_func("/redact/paths", test_paths_lose_only_values);
    g_test_add_func("/redact/settings", test_settings_and_logs);
    g_test_add_func("/redact/linear", test_time_is_linear);
    g_test_add_func("/redact/random", test_random_secrets_are_dropped);
    return g_test_run();
}
