/* The .npy header, from text. tests/cli checks it against NumPy itself. */
#include <stdio.h>
#include <stdlib.h>

#include "formats/npy.h"
#include "support/support.h"

#define WITH_DESCR(descr) "{'descr': " descr ", 'fortran_order': False, 'shape': (2, 3), }\n"
#define WITH_SHAPE(shape) "{'descr': '<f4', 'fortran_order': False, 'shape': " shape ", }\n"

/* Allocated to the byte, so that a sanitizer sees any read past it. */
typedef struct file {
    char *data;
    size_t bytes;
} file;

static file make_file(unsigned char version, const char *text)
{
    const size_t offset = version == 1 ? 10 : 12;
    const size_t length = strlen(text);
    const unsigned char prefix[] = {0x93, 'N', 'U', 'M', 'P', 'Y', version, 0};
    const uint32_t little_endian = (uint32_t)length;
    file made = {malloc(offset + length), offset + length};
    assert_non_null(made.data);
    memcpy(made.data, prefix, sizeof prefix);
    memcpy(made.data + sizeof prefix, &little_endian, offset - sizeof prefix);
    memcpy(made.data + offset, text, made.bytes - offset);
    return made;
}

static tr_npy parse(file header)
{
    tr_npy array = {0};
    assert_ok(tr_npy_parse(header.data, header.bytes, &array));
    return array;
}

static void assert_refused(file header, tailrace_status status, const char *cause)
{
    tr_npy array;
    assert_fails(tr_npy_parse(header.data, header.bytes, &array), status, cause);
    free(header.data);
}

static const struct {
    const char *text;
    char kind;
    size_t bytes;
} dtypes[] = {
    {WITH_DESCR("'|b1'"), 'b', 1},
    {WITH_DESCR("'>i2'"), 'i', 2},
    {WITH_DESCR("\"<u8\""), 'u', 8},
    {WITH_DESCR("'<f16'"), 'f', 16},
    {WITH_DESCR("'<c32'"), 'c', 32},
    {WITH_DESCR("'<M8'"), 'M', 8},
    {WITH_DESCR("'<M8[ms]'"), 'M', 8},
    {WITH_DESCR("'>m8[25m]'"), 'm', 8},
    {WITH_DESCR("'|S0'"), 'S', 0},
    {WITH_DESCR("'<U3'"), 'U', 12},
    {WITH_DESCR("'|V100'"), 'V', 100},
    {WITH_DESCR("[]"), 'V', 0},
    {WITH_DESCR("[('a', '|u1'), ('', '|V3'), ('b', '<f4')]"), 'V', 8},
    {WITH_DESCR("[('O', [('x', '<i2', (2, 3))], (2,)), ('y', '|u1', 3)]"), 'V', 27},
    {WITH_DESCR("[('a', ('<i2', (2,)), (3,))]"), 'V', 12},
    {WITH_DESCR("[(('title', 'a'), '<f4'), ((-1.5e+20, 'b'), '<f4'), ((None, 'c'), '|b1')]"), 'V',
     9},
    {WITH_DESCR("[('it\\'s ]), \\\\', '<f4'), (\"'|O'\", '<f4')]"), 'V', 8},
    {WITH_DESCR("[(u'a', u'<i4', (2L,))]"), 'V', 8},
};

TEST(every_dtype_has_its_size_in_every_version)
{
    for (size_t i = 0; i < TR_COUNT_OF(dtypes); i++) {
        for (unsigned char version = 1; version <= 3; version++) {
            const file header = make_file(version, dtypes[i].text);
            const tr_npy array = parse(header);
            assert_int_equal(array.dtype.kind, dtypes[i].kind);
            assert_int_equal(array.dtype.bytes, dtypes[i].bytes);
            assert_int_equal(array.dtype.big_endian, array.dtype.descr.start[1] == '>');
            assert_int_equal(array.header_bytes, header.bytes);
            assert_int_equal(array.data_bytes, 6 * dtypes[i].bytes);
            free(header.data);
        }
    }
}

TEST(shapes_are_read_however_they_are_spelt)
{
    static const struct {
        const char *text;
        size_t dimensions;
        size_t data_bytes;
    } cases[] = {
        {WITH_SHAPE("()"), 0, 4},
        {WITH_SHAPE("(5,)"), 1, 20},
        {WITH_SHAPE("(2L, 3L, 4L)"), 3, 96},
        {WITH_SHAPE("(0, 1000000000000)"), 2, 0},
        {WITH_SHAPE("(4294967297, 2)"), 2, 34359738376},
        {"{\"shape\":(2,3,),\r\n\t\"fortran_order\" :True,u'descr':'<f4'}", 2, 24},
    };
    for (size_t i = 0; i < TR_COUNT_OF(cases); i++) {
        const file header = make_file(1, cases[i].text);
        const tr_npy array = parse(header);
        assert_int_equal(array.dimensions, cases[i].dimensions);
        assert_int_equal(array.data_bytes, cases[i].data_bytes);
        assert_int_equal(array.fortran_order, strstr(cases[i].text, "True") != NULL);
        free(header.data);
    }
}

TEST(broken_headers_are_refused_with_their_cause)
{
    static const char *const cases[][2] = {
        {"", "cut off"},
        {"[1, 2]", "expected { at byte 10"},
        {"{'descr': '<f4', 'shape': ()}", "'fortran_order' is missing"},
        {"{'shape': (), 'shape': ()}", "'shape' is unknown or repeated"},
        {"{'strides': ()}", "'strides' is unknown"},
        {"{'fortran_order': 0}", "True or False"},
        {"{'descr': '<f4", "an end to the string"},
        {"{'descr': '<f4\\", "an end to the string"},
        {WITH_SHAPE("(2, 3)") "x", "only padding"},
        {WITH_SHAPE("(-2, 3)"), "not negative"},
        {WITH_SHAPE("(2.0, 3)"), "a comma"},
        {WITH_SHAPE("(9223372036854775808,)"), "overflows"},
        {WITH_SHAPE("(2305843009213693951,)"), "overflows"},
        {WITH_SHAPE("(4294967296, 4294967296)"), "overflows"},
        {WITH_SHAPE("(0, 4294967296, 4294967296)"), "overflows"},
        {WITH_DESCR("''"), "unknown dtype"},
        {WITH_DESCR("'<f3'"), "unknown dtype '<f3'"},
        {WITH_DESCR("'<f4x'"), "unknown dtype"},
        {WITH_DESCR("'<M8[eons]'"), "unknown dtype"},
        {WITH_DESCR("'<U9223372036854775807'"), "overflows"},
        {WITH_DESCR("[('a', '<f8', (4294967296, 4294967296))]"), "overflows"},
        {WITH_DESCR("[('a',)]"), "a dtype"},
        {WITH_DESCR("[('a', '<f4', 1, 1)]"), "expected )"},
    };
    for (size_t i = 0; i < TR_COUNT_OF(cases); i++)
        assert_refused(make_file(1, cases[i][0]), TAILRACE_ERROR_BAD_FILE, cases[i][1]);
}

/* It would end the descr early for whoever is given that as a C string. */
TEST(a_nul_in_a_name_is_refused_even_after_a_backslash)
{
    const char *const texts[] = {WITH_DESCR("[('a@', '<f4')]"), WITH_DESCR("[('\\@', '<f4')]")};
    for (size_t i = 0; i < TR_COUNT_OF(texts); i++) {
        const file header = make_file(2, texts[i]);
        *(char *)memrchr(header.data, '@', header.bytes) = '\0';
        assert_refused(header, TAILRACE_ERROR_BAD_FILE, "an end to the string");
    }
}

TEST(objects_are_refused_as_pickled)
{
    assert_refused(make_file(1, WITH_DESCR("'|O'")), TAILRACE_ERROR_UNSUPPORTED, "pickled");
    assert_refused(make_file(1, WITH_DESCR("[('a', [('b', '|O8')])]")), TAILRACE_ERROR_UNSUPPORTED,
                   "pickled");
}

/* `start`, then `piece` many times over, then `end`. */
static file make_long_file(const char *start, const char *piece, size_t times, const char *end)
{
    char *text = malloc(strlen(start) + strlen(piece) * times + strlen(end) + 1);
    assert_non_null(text);
    char *next = stpcpy(text, start);
    for (size_t i = 0; i < times; i++)
        next = stpcpy(next, piece);
    stpcpy(next, end);
    const file made = make_file(2, text);
    free(text);
    return made;
}

TEST(limits_are_named)
{
    const char *start = "{'descr': '<f4', 'fortran_order': False, 'shape': (";
    const file most = make_long_file(start, "1,", TR_NPY_MAX_DIMENSIONS, ")}");
    assert_int_equal(parse(most).dimensions, TR_NPY_MAX_DIMENSIONS);
    free(most.data);

    const tailrace_status status = TAILRACE_ERROR_UNSUPPORTED;
    assert_refused(make_long_file(start, "1,", TR_NPY_MAX_DIMENSIONS + 1, ")}"), status,
                   "64 dimensions");
    assert_refused(make_long_file("{'descr': ", "[('a', ", 100000, ""), status, "128 brackets");
    assert_refused(make_long_file("{'descr': [(", "(", 100000, ""), status, "128 brackets");
    assert_refused(make_file(4, WITH_SHAPE("()")), status, "version 4.0");

    const file absurd = make_file(2, WITH_SHAPE("()"));
    memset(absurd.data + 8, 0xff, 4);
    assert_refused(absurd, status, "limit of 16 MiB");
}

TEST(a_header_cut_anywhere_is_cut_off)
{
    const file whole = make_file(2, WITH_SHAPE("(2, 3)"));
    for (size_t bytes = 1; bytes < whole.bytes; bytes++) {
        const file part = {malloc(bytes), bytes};
        assert_non_null(part.data);
        memcpy(part.data, whole.data, bytes);
        assert_refused(part, TAILRACE_ERROR_BAD_FILE, "cut off");
    }
    free(whole.data);
}

/* Frees `header`, and returns it as the writer spells it, which must describe the same array. */
static file rewrite(file header)
{
    const tr_npy array = parse(header);
    file written = {0};
    assert_ok(tr_npy_write(&array, &written.data, &written.bytes));
    const tr_npy again = parse(written);
    assert_int_equal(again.header_bytes, written.bytes);
    assert_int_equal(written.bytes % 64, 0);
    assert_int_equal(again.dtype.kind, array.dtype.kind);
    assert_int_equal(again.dtype.bytes, array.dtype.bytes);
    assert_int_equal(again.fortran_order, array.fortran_order);
    assert_int_equal(again.dimensions, array.dimensions);
    assert_memory_equal(again.shape, array.shape, sizeof array.shape);
    free(header.data);
    return written;
}

TEST(the_writer_spells_as_python_3_does)
{
    const char *expected = "{'descr': [('u\\'2L', '<i4', (2,))], 'fortran_order': True, "
                           "'shape': (7,), } ";
    const file written = rewrite(make_file(
        1, "{'shape': (7L,), 'fortran_order': True, 'descr': [(u'u\\'2L', '<i4', (2L,))]}"));
    assert_memory_equal(written.data + 10, expected, strlen(expected));
    assert_int_equal(written.data[written.bytes - 1], '\n');
    free(written.data);
}

TEST(the_writer_takes_the_oldest_version_that_fits)
{
    const struct {
        file header;
        char version;
    } cases[] = {
        {make_file(3, WITH_SHAPE("()")), 1},
        {make_file(2, WITH_DESCR("[('\xe9', '<f4')]")), 1},
        {make_file(3, WITH_DESCR("[('\xce\xb1', '<f4')]")), 3},
        {make_long_file("{'descr': [", "('', '|V1'), ", 6000,
                        "], 'fortran_order': False, 'shape': ()}"),
         2},
    };
    for (size_t i = 0; i < TR_COUNT_OF(cases); i++) {
        const file written = rewrite(cases[i].header);
        assert_int_equal(written.data[6], cases[i].version);
        free(written.data);
    }
}

static size_t random_below(size_t limit)
{
    static uint64_t state = 1;
    return random_next(&state) % limit;
}

/* Replaces, inserts or deletes a character. `text` has room for one more. */
static void mutate(char *text)
{
    static const char alphabet[] = "{}[]()'\"\\,:-. \n0123456789LuUOSVMf<>|\xff";
    char *at = text + random_below(strlen(text));
    const size_t change = random_below(3);
    if (change == 0) {
        memmove(at, at + 1, strlen(at));
        return;
    }
    if (change == 1)
        memmove(at + 1, at, strlen(at) + 1);
    *at = alphabet[random_below(sizeof alphabet - 1)];
}

TEST(a_mutated_header_is_refused_or_survives_rewriting)
{
    enum {
        ROUNDS = 100000
    };
    size_t accepted = 0;
    for (size_t round = 0; round < ROUNDS; round++) {
        char text[256];
        snprintf(text, sizeof text, "%s", dtypes[random_below(TR_COUNT_OF(dtypes))].text);
        for (size_t changes = 1 + random_below(3); changes > 0; changes--)
            mutate(text);

        file header = make_file((unsigned char)(1 + random_below(3)), text);
        tr_npy array;
        if (tr_npy_parse(header.data, header.bytes, &array) == TAILRACE_OK) {
            header = rewrite(header);
            accepted++;
        }
        free(header.data);
    }
    assert_in_range(accepted, ROUNDS / 100, ROUNDS / 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_dtype_has_its_size_in_every_version),
        cmocka_unit_test(shapes_are_read_however_they_are_spelt),
        cmocka_unit_test(broken_headers_are_refused_with_their_cause),
        cmocka_unit_test(a_nul_in_a_name_is_refused_even_after_a_backslash),
        cmocka_unit_test(objects_are_refused_as_pickled),
        cmocka_unit_test(limits_are_named),
        cmocka_unit_test(a_header_cut_anywhere_is_cut_off),
        cmocka_unit_test(the_writer_spells_as_python_3_does),
        cmocka_unit_test(the_writer_takes_the_oldest_version_that_fits),
        cmocka_unit_test(a_mutated_header_is_refused_or_survives_rewriting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
