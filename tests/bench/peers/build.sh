#!/usr/bin/env bash
# Builds the program through which tenure-bench runs PyTorch's and RMM's allocators.
# Needs g++, and a python3 with the packages of requirements.txt. Needs no GPU and no CUDA toolkit.
set -euo pipefail
cd "$(dirname "$0")"
out=../../../target/peers
mkdir -p "$out"

site=$(python3 -c 'from importlib.metadata import distribution; print(distribution("torch").locate_file(""))')
includes=(-isystem "$site/librmm/include/rapids")
links=(-Wl,--disable-new-dtags -lc10 -lc10_cuda -lrmm -lrapids_logger -l:libcudart.so.13)
for folder in torch/lib nvidia/cu13/lib librmm/lib64 rapids_logger/lib64; do
  includes+=(-isystem "$site/$(dirname "$folder")/include")
  links+=(-L"$site/$folder" -Wl,-rpath,"$site/$folder")
done

g++ -std=c++17 -O2 -DNDEBUG -DLIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE "${includes[@]}" -c peer.cpp -o "$out/peer.o"
gcc -O2 -c stand_in.c -o "$out/stand_in.o"
g++ "$out/peer.o" "${links[@]}" -o "$out/peer"
g++ "$out/peer.o" "$out/stand_in.o" -rdynamic "${links[@]}" -o "$out/peer-without-gpu"
