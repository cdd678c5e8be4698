"""The one place that imports DGL, which needs help to load quietly beside a current torch."""

import os
import sys
from types import ModuleType

# Without a named backend DGL prints a notice and writes to the home folder.
os.environ.setdefault("DGLBACKEND", "pytorch")
# DGL 2.1, the only wheel for Python 3.12, ships a GraphBolt that fails to load. Nothing here uses it.
if sys.version_info >= (3, 12):
    sys.modules.setdefault("dgl.graphbolt", ModuleType("dgl.graphbolt"))

import dgl

__all__ = ["dgl"]
