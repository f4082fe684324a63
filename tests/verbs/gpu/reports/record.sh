#!/usr/bin/env bash
# Records reports in this folder again, on a machine with a GPU, nvcc, Nsight and cudabloat.
# The arguments name them: wgmma, dependent, triton, and planted or workload, whose figures
# tests/release holds.
#
# A report embeds the environment, the host's name, the paths and the list of processes. So this
# runs with next to no environment, in a plain folder, and in namespaces of its own.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p /tmp/record && cd /tmp/record
cp "$here"/../../../kernels/{workload,planted,wgmma,dependent}.cu "$here/../../../gpu/specialised.py" .

tool() { python3 -c "from cudabloat.base.tools import require_tools as r; print(r('$1')[0])"; }
nsys=$(tool nsys) ncu=$(tool ncu)
alone() {
  env -i PATH=/usr/bin:/bin HOME=/tmp/record LD_LIBRARY_PATH="${LD_LIBRARY_PATH:-}" \
    unshare --uts --pid --fork --mount-proc sh -c 'hostname recorder && "$@"' sh "$@"
}
trace() {
  alone "$nsys" profile --trace=cuda,nvtx --cuda-graph-trace=node --sample=none --cpuctxsw=none \
    --force-overwrite=true --export=sqlite --output="$1" "${@:2}"
}
profile() { alone "$ncu" --clock-control=none --nvtx --force-overwrite --export="$1" "${@:2}"; }
keep() { python3 "$here/shrink.py" "$here" "$@"; }
counters_of() {
  python3 -c "import sys; from cudabloat.profilers.ncu import ProfileRequest
print(*ProfileRequest(sets=sys.argv[1:]).counters([90]), sep=',')" "$@"
}
counters=$(counters_of memory lines access)

record_workload() {
  nvcc -arch=sm_90 workload.cu -lcuda -o workload
  trace workload ./workload
  metrics=dram__bytes_read.sum,dram__bytes_write.sum,gpu__time_duration.sum,lts__t_bytes.sum
  metrics+=,l1tex__t_bytes_pipe_lsu_mem_global_op_ld.sum,inst_executed
  metrics+=,l1tex__t_bytes_pipe_lsu_mem_global_op_st.sum,sass__inst_executed_per_opcode
  profile workload --metrics=$metrics ./workload
  cp workload.{nsys-rep,sqlite,ncu-rep} "$here"
}

record_planted() {
  nvcc -arch=sm_90 -lineinfo planted.cu -o planted
  nvcc -arch=sm_90 -lineinfo planted.cu -o mended -DMENDED
  nvcc -arch=sm_90 -lineinfo planted.cu -o linked -rdc=true
  cp planted again
  for program in planted again mended; do
    trace $program ./$program
    profile $program --metrics="$counters" ./$program 3
    keep $program.{sqlite,ncu-rep}
  done
  profile linked --metrics="$counters" --kernel-name=calling ./linked 1
  keep linked.ncu-rep
}

record_triton() {
  trace triton "$(command -v python3)" specialised.py
  profile triton --metrics="$counters" --kernel-name=double --launch-count=2 \
    "$(command -v python3)" specialised.py
  keep triton.{sqlite,ncu-rep}
}

record_wgmma() {
  nvcc -gencode arch=compute_90a,code=sm_90a -lineinfo wgmma.cu -o wgmma
  profile wgmma --section={SpeedOfLight,SourceCounters,WarpStateStats} ./wgmma
  profile wgmma_sets --metrics="$(counters_of bounds lines stalls)" ./wgmma
  keep wgmma{,_sets}.ncu-rep
}

record_dependent() {
  nvcc -arch=sm_90 dependent.cu -o dependent
  trace dependent ./dependent | grep -aE '^[a-z]+ [0-9.]+$' > "$here/dependent.txt"
  keep dependent.sqlite
}

for name; do "record_$name"; done
