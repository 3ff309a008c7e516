/* Python's headers describe one version, and its functions for frames need the GIL. So the few
 * offsets that are needed stand here. They hold for every release of a minor version. */
#include "tool/doctor/recorder/python.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "formats/utf8.h"

#define FIRST_MINOR 10
#define METH_NOARGS 4

/* The same in every version. */
enum {
    OBJECT_TYPE = 8,
    OBJECT_LENGTH = 16, /* of a str or a bytes */
    TYPE_BASIC_SIZE = 32,
    BYTES_CONTENT = 32,
    STR_STATE = 32,
    STR_IS_COMPACT = 0x20,
    STR_IS_ASCII = 0x40,
};

static const struct layout {
    int thread_frame;  /* in PyThreadState */
    int c_frame_frame; /* in the _PyCFrame that this leads to, or -1 if it leads to the frame */
    int frame_caller, frame_code, frame_instruction;
    int code_file, code_first_line, code_table;
    int code_size;            /* from 3.11 on, the instructions follow */
    int ascii_size, str_size; /* the characters follow */
} layouts[] = {
    {24, -1, 24, 32, 96, 104, 40, 120, 176, 48, 72}, /* 3.10 */
    {56, 8, 48, 32, 56, 112, 72, 136, 184, 48, 72},  /* 3.11 */
    {56, 0, 8, 0, 56, 112, 68, 136, 192, 40, 56},    /* 3.12 */
    {72, -1, 8, 0, 56, 112, 68, 136, 200, 40, 56},   /* 3.13 */
    {72, -1, 8, 0, 56, 112, 68, 136, 208, 40, 56},   /* 3.14 */
};

/* A PyMethodDef. */
typedef struct method {
    const char *name;
    void *(*function)(void *self, void *unused);
    int flags;
    const char *doc;
} method;

static struct {
    const char *PyCode_Type, *PyType_Type;
    /* These need no GIL. */
    const char *(*Py_GetVersion)(void);
    int (*Py_IsInitialized)(void);
    const char *(*PyGILState_GetThisThreadState)(void);
    int (*Py_AddPendingCall)(int (*function)(void *), void *argument);
    /* These are only for when the interpreter calls us. */
    void *(*PyImport_ImportModule)(const char *name);
    void *(*PyCFunction_NewEx)(method *definition, void *self, void *module);
    void *(*PyObject_CallMethod)(void *object, const char *name, const char *format, ...);
    void *(*Py_BuildValue)(const char *format, ...);
    void (*Py_DecRef)(void *object);
    void (*PyErr_Clear)(void);
} python;

static const struct layout *layout;
static void (*stop_readers)(void);

static const char *pointer_at(const char *object, int offset)
{
    const char *value;
    memcpy(&value, object + offset, sizeof value);
    return value;
}

static size_t size_at(const char *object, int offset)
{
    return (uintptr_t)pointer_at(object, offset);
}

static int int_at(const char *object, int offset)
{
    int value;
    memcpy(&value, object + offset, sizeof value);
    return value;
}

static bool is_3_10(void)
{
    return layout == &layouts[0];
}

#define FIND(name) (*(void **)&python.name = dlsym(RTLD_DEFAULT, #name))

static bool find_symbols(void)
{
    return FIND(Py_GetVersion) && FIND(PyCode_Type) && FIND(PyType_Type) &&
           FIND(Py_IsInitialized) && FIND(PyGILState_GetThisThreadState) &&
           FIND(Py_AddPendingCall) && FIND(PyImport_ImportModule) && FIND(PyCFunction_NewEx) &&
           FIND(PyObject_CallMethod) && FIND(Py_BuildValue) && FIND(Py_DecRef) && FIND(PyErr_Clear);
}

/* A free-threaded build, or one that traces references, has larger objects and is left alone. */
static bool choose_layout(void)
{
    const char *version = python.Py_GetVersion();
    const size_t row =
        strncmp(version, "3.", 2) == 0 ? strtoul(version + 2, NULL, 10) - FIRST_MINOR : SIZE_MAX;
    layout = row < TR_COUNT_OF(layouts) ? &layouts[row] : NULL;
    return layout && pointer_at(python.PyCode_Type, OBJECT_TYPE) == python.PyType_Type &&
           size_at(python.PyCode_Type, TYPE_BASIC_SIZE) == (size_t)layout->code_size;
}

static void *at_exit(void *self, void *unused)
{
    (void)self;
    (void)unused;
    stop_readers();
    return python.Py_BuildValue("");
}

/* Python's atexit is the last notice before stacks are freed: Py_AtExit comes too late. */
static int ask_for_notice(void *unused)
{
    (void)unused;
    static method definition = {"tailrace_doctor_stop", at_exit, METH_NOARGS, NULL};
    void *module = python.PyImport_ImportModule("atexit");
    void *function = module ? python.PyCFunction_NewEx(&definition, NULL, NULL) : NULL;
    void *result = function ? python.PyObject_CallMethod(module, "register", "O", function) : NULL;
    if (!result) {
        python.PyErr_Clear();
        stop_readers();
    }
    python.Py_DecRef(result);
    python.Py_DecRef(function);
    python.Py_DecRef(module);
    return 0;
}

/* Reading can start at once, as an interpreter that ends makes its pending calls first. */
bool tr_python_attach(void (*stop)(void))
{
    stop_readers = stop;
    return find_symbols() && choose_layout() && python.Py_IsInitialized() &&
           python.Py_AddPendingCall(ask_for_notice, NULL) == 0;
}

/* False for the interpreter's own frames, which have no code, and for a name of a subclass of str.
 */
static bool read_frame(const char *raw, tr_python_frame *frame)
{
    /* From 3.14 on, the lowest bit is a tag. */
    const char *code = (const char *)(size_at(raw, layout->frame_code) & ~(size_t)1);
    if (!code || pointer_at(code, OBJECT_TYPE) != python.PyCode_Type)
        return false;
    const char *name = pointer_at(code, layout->code_file);
    const unsigned state = (unsigned)int_at(name, STR_STATE);
    frame->code = code;
    frame->width = state >> 2 & 7;
    frame->file = name + (state & STR_IS_ASCII ? layout->ascii_size : layout->str_size);
    frame->file_bytes = size_at(name, OBJECT_LENGTH) * frame->width;
    frame->offset = is_3_10()
                        ? 2 * (ptrdiff_t)int_at(raw, layout->frame_instruction)
                        : pointer_at(raw, layout->frame_instruction) - code - layout->code_size;
    frame->first_line = int_at(code, layout->code_first_line);
    frame->table_bytes = size_at(pointer_at(code, layout->code_table), OBJECT_LENGTH);
    return state & STR_IS_COMPACT;
}

bool tr_python_next(tr_python_frame *frame)
{
    while (frame->caller) {
        const char *raw = frame->caller;
        frame->caller = pointer_at(raw, layout->frame_caller);
        if (read_frame(raw, frame))
            return true;
    }
    return false;
}

bool tr_python_first(tr_python_frame *frame)
{
    /* If CUDA started while the exit's callbacks ran, it was too late to ask for notice. */
    const char *thread = python.Py_IsInitialized() ? python.PyGILState_GetThisThreadState() : NULL;
    frame->caller = thread ? pointer_at(thread, layout->thread_frame) : NULL;
    if (frame->caller && layout->c_frame_frame >= 0)
        frame->caller = pointer_at(frame->caller, layout->c_frame_frame);
    return tr_python_next(frame);
}

void tr_python_path(const tr_python_frame *frame, char path[PATH_MAX])
{
    size_t length = 0;
    for (size_t at = 0; at < frame->file_bytes && length + TR_UTF8_MAX_BYTES < PATH_MAX;
         at += frame->width) {
        uint32_t character = 0;
        memcpy(&character, frame->file + at, frame->width);
        /* That is how Python holds a byte that is not UTF-8. */
        if (character >= 0xdc80 && character <= 0xdcff)
            path[length++] = (char)character;
        else
            length += tr_utf8_encode(character, path + length);
    }
    path[length] = '\0';
}

/* A run of instructions on one line. */
typedef struct table_entry {
    int bytes;
    int advance; /* of the line, over the entry before */
    bool has_line;
} table_entry;

/* Objects/lnotab_notes.txt, in CPython 3.10, describes this format. */
static table_entry read_pair(const uint8_t **at)
{
    const uint8_t *pair = *at;
    *at += 2;
    const bool has_line = pair[1] != 0x80;
    return (table_entry){pair[0], has_line ? (int8_t)pair[1] : 0, has_line};
}

/* Objects/locations.md, in CPython 3.11, describes this one. The table ends in a NUL. */
static table_entry read_location(const uint8_t **at, const uint8_t *end)
{
    enum {
        ONE_LINE = 10,
        NO_COLUMNS = 13,
        NO_LOCATION = 15
    };
    const uint8_t *head = *at;
    do
        ++*at;
    while (*at < end && **at < 0x80);

    const int form = *head >> 3 & 15;
    table_entry entry = {2 * ((*head & 7) + 1), 0, form != NO_LOCATION};
    if (form >= ONE_LINE && form < NO_COLUMNS) {
        entry.advance = form - ONE_LINE;
    } else if (form >= NO_COLUMNS && entry.has_line) {
        uint32_t value = 0;
        for (unsigned shift = 0; shift < 32 && (shift == 0 || *head & 0x40); shift += 6)
            value |= (uint32_t)(*++head & 0x3f) << shift;
        entry.advance = value & 1 ? -(int)(value >> 1) : (int)(value >> 1);
    }
    return entry;
}

/* PyCode_Addr2Line is not used, as it reads tables that a tracer on another thread may be making.
 */
int tr_python_line(const tr_python_frame *frame)
{
    const uint8_t *at =
        (const uint8_t *)pointer_at(frame->code, layout->code_table) + BYTES_CONTENT;
    const uint8_t *end = at + frame->table_bytes;
    int64_t line = frame->first_line;
    for (ptrdiff_t covered = 0; at < end;) {
        const table_entry entry = is_3_10() ? read_pair(&at) : read_location(&at, end);
        line += entry.advance;
        covered += entry.bytes;
        if (covered > frame->offset)
            return entry.has_line && line > 0 && line <= INT_MAX ? (int)line : 0;
    }
    return 0;
}
