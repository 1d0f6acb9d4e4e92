"""Payment reconciliation. docs/architecture.md follows one bill through these packages."""

import os

# Read when Polars and NumPy load. With one arena, batches reuse each other's memory instead of
# asking the kernel for more, and Recon has no use for NumPy's pool of linear algebra threads.
os.environ.setdefault("_RJEM_MALLOC_CONF", "narenas:1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
