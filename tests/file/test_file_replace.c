/* What a replaced file keeps, and outputs that cannot be replaced. */
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <grp.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/error.h"
#include "support/files.h"

#define ACCESS_ACL "system.posix_acl_access"
#define USER 1234

static bool object_store; /* it has neither unnamed files nor rename */

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
int __real_openat(int folder, const char *path, int flags, mode_t mode);
int __wrap_openat(int folder, const char *path, int flags, mode_t mode);
int __real_renameat(int from_folder, const char *from, int folder, const char *to);
int __wrap_renameat(int from_folder, const char *from, int folder, const char *to);

int __wrap_openat(int folder, const char *path, int flags, mode_t mode)
{
    errno = EOPNOTSUPP;
    return object_store && (flags & O_TMPFILE) == O_TMPFILE
               ? -1
               : __real_openat(folder, path, flags, mode);
}

int __wrap_renameat(int from_folder, const char *from, int folder, const char *to)
{
    errno = ENOSYS;
    return object_store ? -1 : __real_renameat(from_folder, from, folder, to);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

typedef struct acl {
    uint32_t version;
    struct {
        uint16_t tag, rights;
        uint32_t id;
    } entries[5];
} acl;

/* The owner, USER and the mask have rw-. */
static acl acl_with(uint16_t group, uint16_t others)
{
    return (acl){htole32(2),
                 {{htole16(0x01), htole16(6), UINT32_MAX},
                  {htole16(0x02), htole16(6), htole32(USER)},
                  {htole16(0x04), htole16(group), UINT32_MAX},
                  {htole16(0x10), htole16(6), UINT32_MAX},
                  {htole16(0x20), htole16(others), UINT32_MAX}}};
}

static void set_or_skip(const char *path, const char *name, const void *value, size_t bytes)
{
    if (setxattr(path, name, value, bytes, 0) != 0)
        skip_in_child();
}

static void assert_attribute(const char *path, const char *name, const void *value, size_t bytes)
{
    char found[sizeof(acl)];
    assert_int_equal(getxattr(path, name, found, sizeof found), bytes);
    assert_same(found, value, bytes);
}

static struct stat facts_of(const char *path)
{
    struct stat facts;
    assert_int_equal(stat(path, &facts), 0);
    return facts;
}

/* Each test starts in a folder of its own, with the file "out". */
static void enter(const char *folder, mode_t folder_mode, mode_t file_mode)
{
    assert_int_equal(mkdir(folder, 0700) || chmod(folder, folder_mode) || chdir(folder), 0);
    write_file("out", "old", 3);
    assert_int_equal(chmod("out", file_mode), 0);
}

static void save(const char *path)
{
    tailrace_file *file = create_file(path);
    assert_ok(tailrace_file_write(file, 0, "new", 3, NULL));
    assert_ok(tailrace_file_commit(file, false));
    tailrace_file_close(file);
}

static void assert_refused_early(const char *words)
{
    tailrace_file *file;
    assert_fails(tailrace_file_create("out", &file), TAILRACE_ERROR_IO, words);
    assert_string_equal(tr_error_path(), "out");
    glob_t found;
    assert_int_equal(glob(".tailrace-*", 0, NULL, &found), GLOB_NOMATCH);
    assert_file_holds("out", "old", 3);
}

static void become_another_user(void)
{
    if (setgroups(0, NULL) != 0 || setgid(USER) != 0 || setuid(USER) != 0)
        skip_in_child();
}

PROCESS_TEST(the_acl_and_the_attributes_stay)
{
    enter("acl", 0700, 0600);
    const acl old = acl_with(0, 0);
    set_or_skip("out", ACCESS_ACL, &old, sizeof old);
    set_or_skip("out", "user.origin", "a\0b", 3);
    save("out");
    assert_file_holds("out", "new", 3);
    assert_attribute("out", ACCESS_ACL, &old, sizeof old);
    assert_attribute("out", "user.origin", "a\0b", 3);
}

PROCESS_TEST(the_folders_default_acl_is_only_for_new_files)
{
    enter("default", 0700, 0660);
    const acl inherited = acl_with(0, 0);
    set_or_skip(".", "system.posix_acl_default", &inherited, sizeof inherited);
    save("out");
    assert_int_equal(getxattr("out", ACCESS_ACL, NULL, 0), -1);
    assert_int_equal(facts_of("out").st_mode & ALLPERMS, 0660);
    save("fresh");
    assert_attribute("fresh", ACCESS_ACL, &inherited, sizeof inherited);
}

PROCESS_TEST(root_keeps_the_owner)
{
    enter("owner", 0700, 0640);
    if (chown("out", USER, USER + 1) != 0)
        skip_in_child();
    save("out");
    assert_int_equal(facts_of("out").st_uid, USER);
    assert_int_equal(facts_of("out").st_gid, USER + 1);
    assert_int_equal(facts_of("out").st_mode & ALLPERMS, 0640);
}

PROCESS_TEST(a_group_that_cannot_be_kept_gains_nothing)
{
    enter("group", 0777, 0646);
    write_file("listed", "old", 3);
    const acl old = acl_with(4, 6);
    set_or_skip("listed", ACCESS_ACL, &old, sizeof old);
    become_another_user();
    save("out");
    assert_int_equal(facts_of("out").st_mode & ALLPERMS, 0604);
    save("listed");
    const acl narrowed = acl_with(0, 4);
    assert_attribute("listed", ACCESS_ACL, &narrowed, sizeof narrowed);
}

PROCESS_TEST(another_users_file_in_a_sticky_folder_is_refused_early)
{
    enter("sticky", 01777, 0666);
    become_another_user();
    assert_refused_early("sticky folder");
}

PROCESS_TEST(a_bind_mounted_file_is_refused_early)
{
    enter("bound", 0700, 0600);
    write_file("source", "old", 3);
    if (unshare(CLONE_NEWNS) != 0 || mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
        mount("source", "out", NULL, MS_BIND, NULL) != 0)
        skip_in_child();
    assert_refused_early("mount point");
}

PROCESS_TEST(without_rename_only_a_new_name_is_written)
{
    enter("store", 0700, 0600);
    object_store = true;
    assert_refused_early("no rename");
    save("fresh");
    assert_file_holds("fresh", "new", 3);
    tailrace_file *dropped = create_file("dropped");
    assert_false(describe_file(dropped).seekable);
    tailrace_file_close(dropped);
    assert_int_not_equal(access("dropped", F_OK), 0);
}

PROCESS_TEST(a_descriptor_that_appends_keeps_what_its_file_has)
{
    enter("append", 0700, 0600);
    char path[32];
    snprintf(path, sizeof path, "/dev/fd/%d", open("out", O_WRONLY | O_APPEND | O_CLOEXEC));
    save(path);
    assert_file_holds("out", "oldnew", 6);
    snprintf(path, sizeof path, "/dev/fd/%d", open("out", O_WRONLY | O_CLOEXEC));
    save(path);
    assert_file_holds("out", "new", 3);
}

int main(void)
{
    enter_scratch_folder();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_acl_and_the_attributes_stay),
        cmocka_unit_test(the_folders_default_acl_is_only_for_new_files),
        cmocka_unit_test(root_keeps_the_owner),
        cmocka_unit_test(a_descriptor_that_appends_keeps_what_its_file_has),
        cmocka_unit_test(a_group_that_cannot_be_kept_gains_nothing),
        cmocka_unit_test(another_users_file_in_a_sticky_folder_is_refused_early),
        cmocka_unit_test(a_bind_mounted_file_is_refused_early),
        cmocka_unit_test(without_rename_only_a_new_name_is_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
