#include "symbolize/runtimes/python/code.h"

#include <string.h>

/* These have not moved between the supported versions. */
enum {
    OBJECT_TYPE = 8,
    OBJECT_SIZE = 16,
    TYPE_NAME = 24,
    BYTES_DATA = 32,
    STRING_STATE = 32,
    STRING_IS_COMPACT = 1 << 5,
    STRING_IS_ASCII = 1 << 6,
};

enum {
    MAX_STRING_LENGTH = 4096,
    MAX_TABLE_SIZE = 1 << 24,
};

static const char *read_string(const Memory *memory, const PythonLayout *layout, uint64_t address)
{
    uint64_t length = memory_word(memory, address + OBJECT_SIZE);
    uint64_t state = memory_number(memory, address + STRING_STATE, 1);
    unsigned width = state >> 2 & 7;
    /* Other text has a UTF-8 pointer and length first, and before 3.12 one more length. */
    uint64_t data = address + layout->ascii_size +
                    (state & STRING_IS_ASCII ? 0
                     : layout->minor < 12    ? 24
                                             : 16);
    uint8_t bytes[4 * MAX_STRING_LENGTH];
    if (!(state & STRING_IS_COMPACT) || length > MAX_STRING_LENGTH || width == 0 || width > 4 ||
        !memory_read(memory, data, bytes, length * width))
        return nullptr;
    GString *text = g_string_new(nullptr);
    for (size_t i = 0; i < length; i++) {
        gunichar c = 0;
        memcpy(&c, bytes + i * width, width);
        g_string_append_unichar(text, c && g_unichar_validate(c) ? c : 0xfffd);
    }
    return g_string_free(text, FALSE);
}

bool python_object_has_type(const Memory *memory, uint64_t object, const char *expected_name)
{
    char name[32];
    size_t size = MIN(strlen(expected_name) + 1, sizeof(name));
    uint64_t type = memory_word(memory, object + OBJECT_TYPE);
    return memory_read(memory, memory_word(memory, type + TYPE_NAME), name, size) &&
           memcmp(name, expected_name, size) == 0;
}

PythonCode *python_code_read(const Memory *memory, const PythonLayout *layout, uint64_t address)
{
    uint64_t table = memory_word(memory, address + layout->code_lines);
    uint64_t size = memory_word(memory, table + OBJECT_SIZE);
    if (!python_object_has_type(memory, address, "code") || size > MAX_TABLE_SIZE)
        return nullptr;
    PythonCode code = {
        read_string(memory, layout, memory_word(memory, address + layout->code_name)),
        read_string(memory, layout, memory_word(memory, address + layout->code_file)),
        (int)memory_number(memory, address + layout->code_first_line, sizeof(int)),
        g_byte_array_set_size(g_byte_array_new(), (guint)size),
    };
    bool is_whole =
        code.name && code.file && memory_read(memory, table + BYTES_DATA, code.lines->data, size);
    return is_whole ? g_memdup2(&code, sizeof(code)) : nullptr;
}

/* 3.10: pairs of a length in bytes and a signed step in lines, where -128 means no line. */
static int64_t line_by_pairs(const PythonCode *code, int64_t instruction)
{
    int64_t line = code->first_line;
    int64_t end = 0;
    for (guint i = 0; i + 1 < code->lines->len; i += 2) {
        int step = code->lines->data[i + 1] < 128 ? code->lines->data[i + 1]
                                                  : code->lines->data[i + 1] - 256;
        end += code->lines->data[i];
        line += step == -128 ? 0 : step;
        if (end > 2 * instruction)
            return step == -128 ? 0 : line;
    }
    return 0;
}

/* Six bits to a byte, least first, and then the sign in the lowest bit. */
static int64_t signed_varint(const GByteArray *table, guint at)
{
    uint64_t value = 0;
    for (unsigned shift = 0; at < table->len && shift < 36; at++, shift += 6) {
        value |= (uint64_t)(table->data[at] & 63) << shift;
        if (!(table->data[at] & 64))
            break;
    }
    return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

/* From 3.11: only an entry's first byte has its top bit set, and that gives its form and length. */
static int64_t line_by_locations(const PythonCode *code, int64_t instruction)
{
    enum {
        FORM_ONE_LINE = 10,
        FORM_NO_COLUMNS = 13,
        FORM_NO_LINE = 15
    };
    int64_t line = code->first_line;
    int64_t end = 0;
    for (guint i = 0; i < code->lines->len; i++) {
        uint8_t first = code->lines->data[i];
        int form = first >> 3 & 15;
        if (!(first & 128))
            continue;
        if (form >= FORM_ONE_LINE && form != FORM_NO_LINE)
            line +=
                form < FORM_NO_COLUMNS ? form - FORM_ONE_LINE : signed_varint(code->lines, i + 1);
        end += (first & 7) + 1;
        if (end > instruction)
            return form == FORM_NO_LINE ? 0 : line;
    }
    return 0;
}

int python_code_line(const PythonCode *code, unsigned minor, int64_t instruction)
{
    int64_t line = instruction < 0 ? code->first_line
                   : minor == 10   ? line_by_pairs(code, instruction)
                                   : line_by_locations(code, instruction);
    return (int)CLAMP(line, 0, INT32_MAX);
}
