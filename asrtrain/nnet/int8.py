"""An ONNX model's linear layers in int8.

onnxruntime's own quantiser gives all the frames one scale. A few of Whisper's are far larger than
the rest, so its states would be three times as far off as with a scale for each frame.
"""

import numpy as np
import onnx
from onnx.helper import make_node, make_opsetid
from onnx.numpy_helper import from_array, to_array

_DOMAIN = "com.microsoft"
_LARGEST_WEIGHT = 64  # AVX2 adds each two products in 16 bits, which larger weights could overflow
_LAST_AXIS, _TINY = "int8.last_axis", "int8.tiny"


def quantised(content: bytes) -> bytes:
    model = onnx.load_from_string(content)
    graph, nodes = model.graph, []
    stored = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type not in ("Gemm", "MatMul") or node.input[1] not in stored:
            nodes.append(node)
            continue
        tensor = stored.pop(node.input[1])
        is_transposed = any(each.name == "transB" and each.i for each in node.attribute)
        weights = to_array(tensor).T if is_transposed else to_array(tensor)
        scales = np.abs(weights).max(axis=0).clip(min=1e-20) / _LARGEST_WEIGHT
        tensor.CopyFrom(from_array(np.round(weights / scales).astype(np.int8), tensor.name))
        graph.initializer.append(from_array(scales, f"{tensor.name}.scales"))
        nodes += _linear_layer(node)
    graph.initializer.append(from_array(np.array([-1], np.int64), _LAST_AXIS))
    graph.initializer.append(from_array(np.array(1e-20, np.float32), _TINY))
    del graph.node[:]
    graph.node.extend(nodes)
    model.opset_import.append(make_opsetid(_DOMAIN, 1))
    return model.SerializeToString()


def _linear_layer(node: onnx.NodeProto) -> list[onnx.NodeProto]:
    """Each frame is divided by its peak before the product, and multiplied by it after."""
    (inputs, weights, *bias), result = node.input, node.output[0]
    sizes, largest, peak, level, product, restored = (f"{result}.{step}" for step in range(6))
    operands = [level, weights, f"{weights}.scales"]
    return [
        make_node("Abs", [inputs], [sizes]),
        make_node("ReduceMax", [sizes, _LAST_AXIS], [largest]),
        make_node("Max", [largest, _TINY], [peak]),
        make_node("Div", [inputs, peak], [level]),
        make_node("DynamicQuantizeMatMul", operands, [product], domain=_DOMAIN),
        make_node("Mul", [product, peak], [restored]),
        make_node("Add" if bias else "Identity", [restored, *bias], [result]),
    ]
