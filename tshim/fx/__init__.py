"""Capturing a model as a graph of Python calls, editing the graph, and turning it back into a module.

A `GraphModule` trains, compiles, exports and pickles like any module. Node names, kinds, targets and generated code are
PyTorch's, so torchvision's `create_feature_extractor` works. `print_tabular` and drawing need no packages, except
Graphviz's `dot` for formats other than DOT.

- `fx`: `symbolic_trace`, `wrap`, `Tracer`, `Proxy`, `Graph`, `Node`, `CodeGen`, `GraphModule`, `Interpreter`,
  `Transformer`, `replace_pattern`.
- `fx.passes`: `shape_prop`, `split_module`, `split_utils`, `tools_common`, `graph_manipulation`, `graph_drawer`,
  `operator_support`, `infra`, `utils.matcher_utils`.
- `fx.operator_schemas`: Signatures from the schema table, and normalised arguments.
- `fx.experimental`: `proxy_tensor.make_fx`, `merge_matmul`, `optimization`, `unification`.
"""

from tshim._core.packages import on_first_use
from tshim.fx._symbolic_trace import PH, ProxyableClassMeta, Tracer, symbolic_trace, wrap
from tshim.fx.graph import CodeGen, Graph
from tshim.fx.graph_module import GraphModule
from tshim.fx.interpreter import Interpreter, Transformer
from tshim.fx.node import Node, has_side_effect, map_arg
from tshim.fx.proxy import Proxy
from tshim.fx.subgraph_rewriter import replace_pattern

__all__ = ["PH", "CodeGen", "Graph", "GraphModule", "Interpreter", "Node", "Proxy", "ProxyableClassMeta", "Tracer"]
__all__ += ["Transformer", "has_side_effect", "map_arg", "replace_pattern", "symbolic_trace", "wrap"]


__getattr__ = on_first_use(__name__)
