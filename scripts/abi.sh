#!/usr/bin/env bash
# abi.sh check|renew LIBRARY [BASELINE]: holds the shared library to a baseline, or makes it the
# baseline. By default that is the latest release's.
set -euo pipefail
root=$(dirname "$(readlink -f "$0")")/..
baseline=${3:-$root/src/tailrace.abi}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

abidw --headers-dir "$root/include" --drop-private-types --exported-interfaces-only \
    --drop-undefined-syms --no-architecture --no-comp-dir-path --no-corpus-path --no-elf-needed \
    --no-parameter-names --no-show-locs --short-locs --type-id-style hash "$2" >"$work/current"
if ! grep -q '<function-decl' "$work/current"; then
    echo "abi.sh: $2 has no debug information, so its types cannot be seen" >&2
    exit 1
fi
if [[ $1 == renew ]]; then
    cat "$work/current" >"$baseline"
    exit
fi

# A struct that starts with its size may grow past its old end. abidiff's own rule for that would
# hide the struct's other changes too, so what lies past the old end is cut off instead.
awk -F "'" '
    /<class-decl .* size-in-bits=/ { name = $2 }
    NR == FNR {
        if (/<class-decl .* size-in-bits=/) size = $4
        if (/<var-decl name=.struct_size. /) old_size[name] = size
        next
    }
    /<class-decl .* size-in-bits=/ && name in old_size && $4 + 0 > old_size[name] + 0 {
        sub(/size-in-bits=.[0-9]+./, "size-in-bits=" FS old_size[name] FS)
    }
    /<data-member / { is_new = name in old_size && $4 + 0 >= old_size[name] + 0 }
    /<[/]class-decl>/ { name = ""; is_new = 0 }
    !is_new
' "$baseline" "$work/current" >"$work/shared"

# abidw takes a handle's struct for public if its header has the name of a public one.
sed -n 's/^typedef struct \(\w*\) \1;.*/[suppress_type]\n  type_kind = struct\n  name = \1/p' \
    "$root"/include/tailrace/*.h >"$work/handles"
if ! abidiff --no-added-syms --suppressions "$work/handles" "$baseline" "$work/shared"; then
    echo "abi.sh: the ABI has changed. If built programs still work with it, run ./dev abi" >&2
    exit 1
fi
