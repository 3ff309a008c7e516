#!/usr/bin/env bash
# wheel.sh WORK OUT: builds the source package, and from it the manylinux wheel, into OUT.
# The compilers, glibc's headers and Python come from conda-forge, so nothing of this machine's
# gets into the wheel. They stay in WORK for the next time.
set -euo pipefail
root=$(readlink -f "$(dirname "$(readlink -f "$0")")/..")
mkdir -p "$1" "$2"
work=$(readlink -f "$1")
out=$(readlink -f "$2")
tools=$work/tools

machine=$(uname -m)
subdir=linux-${machine/x86_/}
target=$machine-conda-linux-gnu

# The runtime of CUDA 12 starts on any driver from 525 on, where that of CUDA 13 needs 580.
# With GCC 13 the sort would need a newer libstdc++ than manylinux_2_28 has.
conda_packages=("sysroot_$subdir=2.28" "gcc_impl_$subdir=12" "gxx_impl_$subdir=12" zlib
    cuda-version=12.9 cuda-nvcc-impl cuda-cupti-dev python=3.10 pip cmake ninja patchelf)
pip_packages=(auditwheel build scikit-build-core)
# CUB's kernels are chosen for the first of these, and those for Maxwell make more passes.
architectures='60;70;80;90;100;120'

fail() {
    echo "wheel.sh: $*" >&2
    exit 1
}

# The list is written last, so it also tells a finished install from a broken one.
install_tools() {
    local conda wanted="$tools ${conda_packages[*]} ${pip_packages[*]}"
    [[ -f $tools/wanted && $(<"$tools/wanted") == "$wanted" ]] && return
    conda=$(command -v micromamba || command -v mamba || command -v conda) ||
        fail "the compilers come from conda-forge: put micromamba, mamba or conda on the PATH"
    echo "Installing the compilers (1.5 GB) into $tools" >&2
    rm -rf "$tools"
    "$conda" create --quiet --yes --prefix "$tools" --override-channels --channel conda-forge \
        "${conda_packages[@]}" >&2
    "$tools/bin/python" -m pip install --quiet --root-user-action ignore "${pip_packages[@]}" >&2
    # All that this file adds to GCC is the path of these tools, in each program that it links.
    rm -f "$tools/lib/gcc/$target"/*/specs

    local package
    package=$(sed -n 's/.*"extracted_package_dir": "\(.*\)".*/\1/p' \
        "$tools"/conda-meta/cuda-cudart-static_linux-*.json)
    cp "$package/info/licenses/LICENSE" "$tools/cuda-licence"
    echo "$wanted" >"$tools/wanted"
}

# The sort's module holds NVIDIA's runtime and CUB, which may be passed on only with their terms.
add_licences() {
    {
        echo "libtailrace-sort.so contains the CUDA runtime, which is not under Tailrace's licence."
        echo "These terms apply to it."
        echo
        cat "$tools/cuda-licence"
    } >"$1/LICENSE.cuda-runtime"
    sed '/\*\//q' "$tools"/targets/*/include/cub/device/device_radix_sort.cuh >"$1/LICENSE.cub"
    sed -i 's/^\(license = ".*\)"$/\1 AND BSD-3-Clause AND LicenseRef-NVIDIA-CUDA-EULA"/' \
        "$1/pyproject.toml"
}

unset CFLAGS CPPFLAGS CXXFLAGS LDFLAGS CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH LIBRARY_PATH \
    LD_RUN_PATH NVCC_APPEND_FLAGS NVCC_PREPEND_FLAGS PYTHONHOME PYTHONPATH
export PYTHONNOUSERSITE=1
install_tools
export PATH=$tools/bin:$PATH CC=$target-gcc NVCC_CCBIN=$tools/bin/$target-g++
export CMAKE_PREFIX_PATH=$tools CUDAToolkit_ROOT=$tools
export CMAKE_ARGS="-DTAILRACE_PORTABLE=ON -DTAILRACE_CUDA=ON \
    -DTAILRACE_CUDA_ARCHITECTURES=$architectures ${CMAKE_ARGS:-}"

log=$work/log
quietly() {
    "$@" >"$log" 2>&1 && return
    cat "$log" >&2
    fail "this failed: $*"
}

echo "Building in $work" >&2
rm -rf "$work"/{source,build,made}
mkdir "$work/source"
quietly python -m build --no-isolation --sdist --outdir "$work/made" "$root"
tar -xzf "$work"/made/*.tar.gz --directory "$work/source" --strip-components 1 --no-same-owner
add_licences "$work/source"
quietly python -m build --no-isolation --wheel --outdir "$work/build" \
    "--config-setting=build-dir=$work/build" "$work/source"
quietly auditwheel repair --plat "manylinux_2_28_$machine" --only-plat --wheel-dir "$work/made" \
    "$work"/build/*.whl
for file in "$work"/made/*; do
    cp "$file" "$out"
    echo "$out/${file##*/}"
done
