"""Payment reconciliation. docs/architecture.md follows one bill through these packages."""

import os

# Polars and DuckDB keep buffers for each thread, so bounded memory means bounded threads.
THREADS = min(os.cpu_count() or 1, 4)

# Read when Polars and NumPy load. The environment's own values win.
for _name, _value in {
    "POLARS_MAX_THREADS": THREADS,
    "POLARS_CSV_CHUNK_PREFETCH_LIMIT": 2,
    "POLARS_INFLIGHT_SINK_MORSEL_LIMIT": 2,
    # Let batches reuse each other's memory instead of asking the kernel for more.
    "_RJEM_MALLOC_CONF": "narenas:1,dirty_decay_ms:3000",
    # Recon does no linear algebra.
    "OPENBLAS_NUM_THREADS": 1,
}.items():
    os.environ.setdefault(_name, str(_value))
