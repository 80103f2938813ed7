#!/usr/bin/env bash
# Usage: need.sh TOOL...
#
# Installs those of the named tools that are missing: Debian's packages as root or through
# passwordless sudo, Rust's components through rustup. Where it cannot, it prints the line that
# does, and fails.
set -euo pipefail

have() { command -v "$1" >/dev/null; }

# Any MPI will do; these are the ways in which the mpi crate finds one.
have_mpi() {
    [[ -n ${MPI_PKG_CONFIG:-}${CRAY_MPICH_DIR:-} ]] ||
        "${MPICC:-mpicc}" -E -x c - <<<'#include <mpi.h>' &>/dev/null ||
        pkg-config --exists mpich 2>/dev/null || pkg-config --exists ompi 2>/dev/null
}

have_libclang() {
    [[ -n ${LIBCLANG_PATH:-} ]] && return
    local folder folders
    IFS=: read -ra folders <<<"${LD_LIBRARY_PATH:-}"
    folders+=("$(llvm-config --libdir 2>/dev/null || true)")
    for folder in "${folders[@]}" /usr/{,local/}lib{,64} /usr/lib/llvm*/lib; do
        [[ -e $folder/libclang.so ]] && return
    done
    return 1
}

packages=()
for tool in "$@"; do
    case $tool in
        cc) have cc || packages+=(gcc libc6-dev) ;;
        c++) have c++ || packages+=(g++) ;;
        make) have make || packages+=(make) ;;
        mpi) have_mpi || packages+=(openmpi-bin libopenmpi-dev) ;;
        mpirun) have mpirun || [[ ${packages[*]} == *openmpi-bin* ]] || packages+=(openmpi-bin) ;;
        libclang) have_libclang || packages+=(libclang-dev) ;;
        pip) python3 -m pip --version &>/dev/null || packages+=(python3-pip) ;;
        venv) python3 -c 'import ensurepip, venv' &>/dev/null || packages+=(python3-venv) ;;
        ip) PATH=$PATH:/usr/sbin:/sbin have ip || packages+=(iproute2) ;;
        shellcheck) have shellcheck || packages+=(shellcheck) ;;
        rustfmt) cargo fmt --version &>/dev/null || rustup component add rustfmt ;;
        clippy) cargo clippy --version &>/dev/null || rustup component add clippy ;;
        arm)
            [[ -d /usr/aarch64-linux-gnu/include ]] || packages+=(libc6-dev-arm64-cross)
            rustup target add aarch64-unknown-linux-gnu
            ;;
        *) echo "need.sh: unknown tool '$tool'" >&2; exit 2 ;;
    esac
done
((${#packages[@]})) || exit 0

if have apt-get && [[ $(id -u) == 0 ]]; then
    as_root=(env)
elif have apt-get && sudo -n true 2>/dev/null; then
    as_root=(sudo -n env)
else
    echo "System packages are missing. On Debian or Ubuntu, this installs them:" >&2
    echo "    sudo apt-get update && sudo apt-get install ${packages[*]}" >&2
    exit 1
fi
echo "Installing ${packages[*]}" >&2
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends "${packages[@]}"
