"""Run every benchmark, or those named, one after the other. docs/benchmarks.md describes them."""

import os
import subprocess
import sys

BENCHMARKS = (
    *("commands", "footprint", "latency", "rounds", "reading", "daily", "streams"),
    *("reuse", "reuse_quality", "reuse_speed"),
    *("lasso_accuracy", "lasso_wstep", "lasso_speed", "lasso_rounds", "lasso_hallac"),
    *("sharing", "sharing_faults", "sharing_paper", "scale", "soak"),
)


def main(names: list[str]) -> str | None:
    if unknown := [name for name in names if name not in BENCHMARKS]:
        return f"there is no benchmark {unknown[0]!r}, only {', '.join(BENCHMARKS)}"
    # CPU times compare only if neither side spins a BLAS thread on every core.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    failed = []
    for name in names or BENCHMARKS:
        print(f"\n## {name}\n", flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], env=environment).returncode:
            failed.append(name)
    return f"failed: {', '.join(failed)}" if failed else None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
