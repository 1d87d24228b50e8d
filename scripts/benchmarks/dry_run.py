"""Times `dry-run`, beside the imports that the same program needs without it."""

from common import MIB, PROGRAM, PYTORCH, ROOT, cost, print_table

PYTHON = PYTORCH / "newest" / "bin" / "python"
PROGRAMS = (
    ("`inline_cuda.py`, 30 rounds", "workloads/reports/inline_cuda.py", "import torch"),
    (
        "A Llama-shaped 8B model, 5 steps of AdamW",
        "tests/dry_run/programs/large_models.py",
        "from transformers import LlamaForCausalLM",
    ),
)


def figures(name: str, script: str, imports: str) -> list[str]:
    dry = cost(PROGRAM, "dry-run", "--card=h200", "--", PYTHON, ROOT / script)
    bare = cost(PYTHON, "-c", imports)
    cells = [f"{each.seconds:.1f} s, {each.peak_bytes // MIB} MiB" for each in (dry, bare)]
    return [name, *cells, f"{dry.seconds / bare.seconds:.1f}x"]


if __name__ == "__main__":
    header = ("Program", "Dry run", "Its imports alone", "Ratio")
    print_table(header, (figures(*program) for program in PROGRAMS))
