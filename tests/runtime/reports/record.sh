#!/usr/bin/env bash
# Records the reports in this folder again, on a machine with a GPU, nvcc, Nsight and cudabloat.
#
# A report embeds the environment, the host's name, the paths and the list of processes. So this
# runs with next to no environment, in a plain folder, and in namespaces of its own.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p /tmp/record && cd /tmp/record
cp "$here/../../kernels/workload.cu" .
nvcc -arch=sm_90 workload.cu -lcuda -o workload

tool() { python3 -c "from cudabloat.toolkit import require_tools as r; print(r('$1')[0])"; }
nsys=$(tool nsys) ncu=$(tool ncu)
alone() {
  env -i PATH=/usr/bin:/bin HOME=/tmp/record LD_LIBRARY_PATH="${LD_LIBRARY_PATH:-}" \
    unshare --pid --fork --mount-proc "$@"
}
alone "$nsys" profile --trace=cuda,nvtx --cuda-graph-trace=node --sample=none --cpuctxsw=none \
  --force-overwrite=true --export=sqlite --output=workload ./workload
metrics=dram__bytes_read.sum,dram__bytes_write.sum,gpu__time_duration.sum,lts__t_bytes.sum
metrics+=,l1tex__t_bytes_pipe_lsu_mem_global_op_ld.sum,l1tex__t_bytes_pipe_lsu_mem_global_op_st.sum
metrics+=,inst_executed,sass__inst_executed_per_opcode
alone "$ncu" --clock-control=none --nvtx --metrics=$metrics --force-overwrite --export=workload \
  ./workload
cp workload.{nsys-rep,sqlite,ncu-rep} "$here"
