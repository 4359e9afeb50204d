"""Printing results as Markdown tables."""

import numpy as np


def print_table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    print("\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines), end="\n\n", flush=True)


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))
