#!/usr/bin/env bash
# wheel.sh TORCH VENV: builds the wheel with the Python in the prefix TORCH. It must work in a fresh environment of the
# system's Python. Then it goes into VENV, a new environment that sees PyTorch, for the other tests.
source "$(dirname "$0")/../field/harness/case.sh"
top=$(realpath "$(dirname "$0")/../..")
torch=$1 venv=$2
rm -rf "$venv"
[[ -x $torch/bin/python ]] || skip "PyTorch is not installed; ./dev test --all installs it with micromamba"
begin_case

# Optimising across files would compile the library once for the module, and again for the command.
"$torch/bin/python" -m pip wheel --quiet --no-index --no-deps --no-build-isolation -C cmake.define.RAILHEAD_LTO=OFF "$top"
wheel=$(echo railhead-*-cp311-abi3-linux_*.whl)

/usr/bin/python3 -m venv --without-pip fresh
"$torch/bin/python" -m pip --python fresh/bin/python install --quiet --no-index "$wheel"
gives 0 job fresh/bin/railhead run -n 2 fresh/bin/python "$top/examples/hello.py"
says job 'hello from .*\.0' 'hello from .*\.1'
needs_of_host() { ldd "$1" | grep -v "$PWD/fresh/" | grep -Eo '^\s*lib[a-z]+' | sort | xargs; } # BINARY
equal "$(needs_of_host fresh/lib/*/site-packages/railhead/_core.abi3.so)" "libc libcrypto libssl"
equal "$(needs_of_host fresh/lib/*/site-packages/railhead/bin/railhead)" "libc libcrypto libm libssl"
[[ -f $(echo fresh/lib/*/site-packages/railhead/py.typed) ]]

"$torch/bin/python" -m venv --without-pip --system-site-packages "$venv"
"$venv/bin/python" -m pip install --quiet --no-index "$wheel"
