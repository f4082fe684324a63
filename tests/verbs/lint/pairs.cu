#include "pairs.cuh"

#define BOTH(kernel) (void*)kernel<false>, (void*)kernel<true>

void* kernels[] = {BOTH(fp64),          BOTH(div64),     BOTH(local_array),   BOTH(generic_access),
                   BOTH(spill_in_loop), BOTH(occupancy), BOTH(narrow_access), BOTH(serialized_wgmma),
                   BOTH(cas_loop)};
