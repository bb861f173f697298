"""Convert Resemblyzer's voice encoder (Resemble AI, Apache 2.0) to the bundled ONNX file.

Only its weights are read, so its dependencies, which need a compiler, are left out.

    pip install --no-deps resemblyzer==0.1.4
    python scripts/convert_resemblyzer.py slid_batch/diarization/weights/lstm.onnx
"""

import sys
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime.quantization import quantize_dynamic

from slid_batch.audio.samples import Floats

GRAPH = """
<ir_version: 8, opset_import: ["": 14]>
encoder (float[frames, batch, 40] powers) => (float[batch, 256] voices)
<int64[1] first = {0}, int64[1] second = {1}> {
    states0 = LSTM<hidden_size = 256>(powers, input0, recurrent0, bias0)
    rows0 = Squeeze(states0, second)
    [middle] states1 = LSTM<hidden_size = 256>(rows0, input1, recurrent1, bias1)
    rows1 = Squeeze(states1, second)
    [top] states2, last = LSTM<hidden_size = 256>(rows1, input2, recurrent2, bias2)
    summary = Squeeze(last, first)
    projected = Gemm<transB = 1>(summary, weight, bias)
    voices = Relu(projected)
}
"""
CREDIT = (
    "The voice encoder of Resemblyzer 0.1.4 (Resemble AI, Apache 2.0). Changed: converted to ONNX, "
    "and two layers quantised."
)


def read_weights() -> dict[str, Floats]:
    path = distribution("resemblyzer").locate_file("resemblyzer/pretrained.pt")
    state = torch.load(str(path), map_location="cpu", weights_only=True)["model_state"]

    def gates(name: str) -> Floats:
        entry, forget, cell, output = np.split(state[f"lstm.{name}"].numpy(), 4)
        return np.concatenate([entry, output, forget, cell])[None]

    weights = {name: state[f"linear.{name}"].numpy() for name in ("weight", "bias")}
    for i in range(3):
        weights[f"input{i}"] = gates(f"weight_ih_l{i}")
        weights[f"recurrent{i}"] = gates(f"weight_hh_l{i}")
        weights[f"bias{i}"] = np.hstack([gates(f"bias_ih_l{i}"), gates(f"bias_hh_l{i}")])
    return weights


def main(destination: Path) -> None:
    model = onnx.parser.parse_model(GRAPH)
    model.doc_string = CREDIT
    for name, values in read_weights().items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    # The first layer hears powers, whose range 8 bits cannot hold. Weights get 7 bits, as sums of
    # 8 overflow on processors without VNNI.
    quantize_dynamic(
        model, destination, per_channel=True, reduce_range=True, nodes_to_quantize=["middle", "top"]
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
