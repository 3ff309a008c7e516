#!/bin/bash
# Generates the kernels' PTX, which is committed so that a build needs no CUDA compiler.
#
#   scripts/ptx.sh renew [FILE.cu...]    writes FILE.ptx beside each source
#   scripts/ptx.sh check [FILE.cu...]    fails if a committed file is stale, or does not assemble
#
# Without files, it takes every .cu file that has a .ptx file beside it. CLANG and PTXAS name other
# tools. Each version of clang writes different text, so the version is fixed.
set -euo pipefail

clang=${CLANG:-clang-14}
ptxas=${PTXAS:-$(PATH=$PATH:/usr/local/cuda/bin command -v ptxas || true)}

# PTX 6.3 came with CUDA 10.0, and sm_50 is Maxwell. Every later driver and GPU takes both.
version=6.3
target=sm_50

fail() {
    echo "ptx.sh: $*" >&2
    exit 1
}

generate() {
    echo "// Generated from ${1##*/} by scripts/ptx.sh. Do not edit."
    "$clang" -x cuda --cuda-device-only --cuda-gpu-arch=$target --cuda-path=/nonexistent \
        -nocudainc -nocudalib -nostdlibinc -ffreestanding --target=x86_64-linux-gnu \
        -Xclang -target-feature -Xclang +ptx${version/./} -std=c++17 -O3 -ffp-contract=off \
        -Wall -Wextra -Werror -I. -Isrc -Iinclude -S -o - "$1" |
        sed -E 's|[[:space:]]*//.*||; /^$/d; /^\.global .* (thread|block|grid)(Idx|Dim)\[1\];$/d'
}

# ptxas holds each instruction to the file's own .version and .target, whatever GPU it assembles
# for. So a toolkit that has dropped the oldest GPUs still checks the file for them.
assemble() {
    local oldest=sm_75
    [[ $("$ptxas" --version) =~ release\ 1[12]\. ]] && oldest=$target
    for gpu in "$oldest" sm_90; do
        "$ptxas" -arch="$gpu" --warn-on-local-memory-usage --warn-on-spills --warning-as-error \
            -o /dev/null "$1" || fail "$1 does not assemble cleanly for $gpu"
    done
}

check() {
    grep -qx ".version $version" "$1" || fail "$1 is not PTX $version"
    grep -qx ".target $target" "$1" || fail "$1 is not for $target"
    if grep '^\.extern .func' "$1"; then
        fail "$1 calls a function that it does not define"
    fi
    if [[ $ptxas ]]; then
        assemble "$1"
    else
        echo "ptx.sh: skipped assembling $1, as ptxas was not found"
    fi
}

action=${1-}
[[ $action == check || $action == renew ]] || fail "usage: scripts/ptx.sh check|renew [FILE.cu...]"
shift
root=$(realpath "$(dirname "$0")/..")
sources=()
for source; do
    sources+=("$(realpath -e --relative-to="$root" "$source")")
done
cd "$root"
[[ $# -gt 0 ]] || mapfile -t sources < <(find src tool tests -name '*.ptx' | sed 's/ptx$/cu/' | sort)

for source in "${sources[@]}"; do
    ptx=${source%.cu}.ptx
    text=$(generate "$source")
    if [[ $action == renew ]]; then
        echo "$text" >"$ptx"
    elif [[ $text != "$(<"$ptx")" ]]; then
        fail "$ptx is not what $source gives: run scripts/ptx.sh renew"
    fi
    check "$ptx"
done
