"""Numba loops behind the blocks on a CPU. Each has a torch form beside its caller.

A kernel writes its results into its last arguments. Work is cut into parts by its size alone, and each sum has a fixed
order. `offsets`, `order` and `parts` are the fields of `edges.Groups`.
"""

from benchmark.models.blocks.kernels import attention_layer, dense, edges, pair_layers, sequences
from benchmark.models.blocks.kernels.compiling import compiled

__all__ = ["attention_layer", "compiled", "dense", "edges", "pair_layers", "sequences"]
