# shellcheck shell=bash disable=SC2034
# What the project needs from Debian or Ubuntu and from PyPI, and how to tell that it is there already.

build_packages=(gcc libc6-dev cmake ninja-build zlib1g-dev)
test_packages=(g++ git pkg-config libcmocka-dev python3-dev python3-numpy python3-pytest)

requirements=$(readlink -f "$(dirname "${BASH_SOURCE[0]}")/../requirements-dev.txt")
venv=${VENV_DIR:-$(dirname "$requirements")/build-venv}

# The copy of the requirements is made last, so it also tells a finished install from a broken one.
venv_is_current() {
    cmp -s "$requirements" "$venv/requirements.txt"
}

# python_with MODULE...: prints an interpreter that has them all.
python_with() {
    local python modules candidates=(python3 /usr/bin/python3)
    ! venv_is_current || candidates=("$venv/bin/python" "${candidates[@]}")
    printf -v modules '%s,' "$@"
    for python in "${candidates[@]}"; do
        "$python" -c "import sys,${modules%,}; print(sys.executable)" 2>/dev/null && return
    done
    return 1
}

has_header() {
    local prefix
    for prefix in $(tr : ' ' <<<"${CMAKE_PREFIX_PATH:-}"); do
        [[ -f $prefix/include/$1 ]] && return
    done
    echo "#include <$1>" | "${CC:-cc}" -E -x c - >/dev/null 2>&1
}

has_python_headers() {
    local python
    python=$(python_with numpy pytest) &&
        [[ -f $("$python" -c "import sysconfig; print(sysconfig.get_path('include'))")/Python.h ]]
}

# A thing counts however it got here: from apt, from pip or from source.
is_present() {
    case $1 in
    gcc) command -v "${CC:-cc}" ;;
    g++) command -v "${CXX:-c++}" ;;
    libc6-dev) has_header stdio.h ;;
    libcmocka-dev) has_header cmocka.h ;;
    zlib1g-dev) has_header zlib.h ;;
    chromium) command -v chromium || command -v chromium-browser || command -v google-chrome ;;
    ninja-build) command -v ninja ;;
    python3-dev) has_python_headers ;;
    python3-numpy) python_with numpy ;;
    python3-pytest) python_with numpy pytest ;;
    python3-venv) "$(python_with numpy pytest)" -c "import ensurepip" ;;
    cmake | ffmpeg | git | pkg-config | clang | clang-14 | clang-format | clang-tidy | shellcheck) command -v "$1" ;;
    *) [[ $(dpkg-query -W -f '${db:Status-Status}' "$1") == installed ]] ;;
    esac >/dev/null 2>&1
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

install_missing() {
    local package missing=()
    for package in "$@"; do
        is_present "$package" || missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0
    # One interpreter must have both, and the NumPy that was found may be another's.
    [[ ${missing[*]} != *python3-pytest* || ${missing[*]} == *python3-numpy* ]] ||
        missing+=(python3-numpy)

    if ! command -v apt-get >/dev/null || ! as_root true; then
        echo "Missing, by their Debian names: ${missing[*]}. Install them and try again." >&2
        return 1
    fi
    echo "Installing with apt-get: ${missing[*]}" >&2
    as_root apt-get update -qq >&2 || true # one broken source need not stop the rest
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# The environment also sees its interpreter's own packages, so that tests find a PyTorch there.
install_venv() {
    venv_is_current && return
    install_missing python3-numpy python3-pytest python3-venv || return
    echo "Installing with pip into $venv" >&2
    "$(python_with numpy pytest)" -m venv --system-site-packages "$venv" &&
        "$venv/bin/pip" install --quiet --retries 1 --requirement "$requirements" >&2 &&
        cp "$requirements" "$venv/requirements.txt"
}

# uv unpacks these gigabytes much faster than pip, and compiles no bytecode. Importing them once
# compiles the small part that the tests use.
install_frameworks() {
    local wanted=${requirements%-dev.txt}-frameworks.txt
    # The tests write no byte code, so what they all import is compiled once here.
    local warm_up="import accelerate, jax, lightning, torch.distributed.checkpoint, torch._dynamo
from diffusers import DDPMPipeline, UNet2DModel
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaForCausalLM"
    install_venv || return
    cmp -s "$wanted" "$venv/requirements-frameworks.txt" && return
    echo "Installing the frameworks with uv into $venv" >&2
    "$venv/bin/pip" install --quiet --retries 1 'uv>=0.13' >&2 &&
        "$venv/bin/uv" pip install --quiet --system-certs --no-cache --python "$venv/bin/python" \
            --requirement "$wanted" >&2 &&
        "$venv/bin/python" -c "$warm_up" &&
        cp "$wanted" "$venv/requirements-frameworks.txt"
}
