"""What the tests share, and the programs that they start. The demo and the benchmarks use it too."""

from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
