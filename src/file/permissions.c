#include "file/permissions.h"

#include <endian.h>
#include <errno.h>
#include <linux/limits.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#define POSIX_ACL "system.posix_acl_access"
#define NFS_ACL "system.nfs4_acl"

/* The value of POSIX_ACL is a version and then these, little-endian. */
typedef struct acl_entry {
    uint16_t tag, rights;
    uint32_t id;
} acl_entry;

enum {
    TAG_GROUP = 0x04,
    TAG_MASK = 0x10,
    TAG_OTHERS = 0x20,
};

typedef struct replacement {
    const char *old_path;
    int fd;
    char names[XATTR_LIST_MAX];
    union {
        char bytes[XATTR_SIZE_MAX];
        struct {
            uint32_t version;
            acl_entry entries[XATTR_SIZE_MAX / sizeof(acl_entry)];
        } acl;
    } value;
} replacement;

static ssize_t get_value(replacement *r, const char *name)
{
    return TEMP_FAILURE_RETRY(getxattr(r->old_path, name, r->value.bytes, sizeof r->value.bytes));
}

static bool set_value(const replacement *r, const char *name, ssize_t bytes)
{
    return TEMP_FAILURE_RETRY(fsetxattr(r->fd, name, r->value.bytes, (size_t)bytes, 0)) == 0;
}

static void set_mode(const replacement *r, mode_t mode)
{
    TEMP_FAILURE_RETRY(fchmod(r->fd, mode));
}

static bool errno_means_absent(void)
{
    return errno == ENODATA || errno == ENOTSUP;
}

/* ACLs come later. The other three vouch for the old contents, and must not pass to new ones. */
static bool is_plain_attribute(const char *name)
{
    return strncmp(name, "system.", strlen("system.")) != 0 &&
           strcmp(name, "security.capability") != 0 && strcmp(name, "security.ima") != 0 &&
           strcmp(name, "security.evm") != 0;
}

static void copy_plain_attributes(replacement *r)
{
    const ssize_t length = TEMP_FAILURE_RETRY(listxattr(r->old_path, r->names, sizeof r->names));
    for (const char *name = r->names; name - r->names < length; name += strlen(name) + 1) {
        const ssize_t bytes = is_plain_attribute(name) ? get_value(r, name) : -1;
        if (bytes >= 0)
            set_value(r, name, bytes);
    }
}

/* Under another group, the old group's rights must not pass to the new one. And since the old
 * group's members now count as others, others get no more than that group had. */
static mode_t mode_for_other_group(mode_t mode)
{
    return (mode & S_IRWXU) | (mode & (mode >> 3) & S_IRWXO);
}

/* The same for an ACL, in which the entry for others comes last. */
static void narrow_acl_for_other_group(replacement *r, size_t bytes)
{
    acl_entry *entries = r->value.acl.entries;
    uint16_t group_had = UINT16_MAX;
    for (size_t i = 0; sizeof r->value.acl.version + (i + 1) * sizeof *entries <= bytes; i++) {
        const unsigned tag = le16toh(entries[i].tag);
        if (tag == TAG_GROUP || tag == TAG_MASK)
            group_had &= entries[i].rights;
        if (tag == TAG_GROUP)
            entries[i].rights = 0;
        if (tag == TAG_OTHERS)
            entries[i].rights &= group_had;
    }
}

/* Returns false if the mode is not safe as it stands. */
static bool copy_access(replacement *r, mode_t mode, bool same_group)
{
    /* An ACL sets the mode too. The mode alone would give the group what the ACL's mask allows. */
    ssize_t bytes = get_value(r, POSIX_ACL);
    if (bytes >= 0) {
        if (!same_group)
            narrow_acl_for_other_group(r, (size_t)bytes);
        return set_value(r, POSIX_ACL, bytes);
    }
    /* The folder may have passed its default ACL on, which the old file did not have. */
    if (!errno_means_absent() ||
        (TEMP_FAILURE_RETRY(fremovexattr(r->fd, POSIX_ACL)) != 0 && !errno_means_absent()))
        return false;
    bytes = get_value(r, NFS_ACL);
    if (bytes >= 0)
        return same_group && set_value(r, NFS_ACL, bytes);
    set_mode(r, same_group ? mode : mode_for_other_group(mode));
    return true;
}

bool tr_permissions_copy(const char *old_path, const struct stat *old, int fd)
{
    replacement *r = malloc(sizeof *r);
    if (!r)
        return false;
    r->old_path = old_path;
    r->fd = fd;
    copy_plain_attributes(r);
    /* Only root may give a file away, and some file systems have neither owners nor modes. */
    const bool same_group = TEMP_FAILURE_RETRY(fchown(fd, old->st_uid, old->st_gid)) == 0 ||
                            TEMP_FAILURE_RETRY(fchown(fd, (uid_t)-1, old->st_gid)) == 0;
    if (!copy_access(r, old->st_mode & ACCESSPERMS, same_group))
        set_mode(r, old->st_mode & S_IRWXU);
    free(r);
    return true;
}
