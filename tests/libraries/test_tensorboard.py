"""What `SummaryWriter` writes in a form of its own, read back by TensorBoard. The rest is in `tensorboard_events`."""

import io

import pytest

import tshim
from tshim import nn

accumulators = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")


def logged(folder, method, *args):
    from tshim.utils.tensorboard import SummaryWriter

    with SummaryWriter(folder) as writer:
        getattr(writer, method)(*args)
    return accumulators.EventAccumulator(str(folder)).Reload()


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3), nn.ReLU())

    def forward(self, x, shift):
        return (self.body(x) + shift).max(1)


def test_a_graph_has_scopes_edges_and_shapes_and_leaves_the_model_alone(tmp_path):
    net = Net()
    net.body[2].eval()
    nodes = {
        node.name: node for node in logged(tmp_path, "add_graph", net, (tshim.ones(2, 4), tshim.ones(3))).Graph().node
    }
    by_op = {node.op: node for node in nodes.values()}
    linear, scope = by_op["aten::linear"], "Net/Sequential[body]/Linear[0]/"
    assert linear.name.startswith(scope) and list(linear.input) == ["input/x", scope + "weight", scope + "bias"]
    assert [dim.size for dim in linear.attr["_output_shapes"].list.shape[0].dim] == [2, 3]
    assert by_op["aten::relu"].name.startswith("Net/Sequential[body]/ReLU[2]/")
    assert list(by_op["aten::add"].input) == [by_op["aten::relu"].name, "input/shift"]
    assert {name for node in nodes.values() for name in node.input} <= nodes.keys() and "output/output.2" in nodes
    assert [module.training for module in net.body] == [True, True, False] and net.body[1].num_batches_tracked == 0
    assert not any(module._forward_hooks or module._forward_pre_hooks for module in net.modules())


@pytest.mark.parametrize("convert", [tshim.jit.script, lambda net: tshim.jit.trace(net, tshim.ones(2, 4))])
def test_a_graph_of_a_scripted_or_traced_model(tmp_path, convert):
    graph = logged(tmp_path, "add_graph", convert(Net().body.eval()), tshim.ones(2, 4)).Graph()
    assert {"aten::linear", "aten::relu"} <= {node.op for node in graph.node}


def test_a_video_is_a_gif_of_clips_side_by_side(tmp_path):
    from PIL import Image

    clips = tshim.eye(2).view(2, 2, 1, 1, 1)
    gif = Image.open(io.BytesIO(logged(tmp_path, "add_video", "v", clips).Images("v")[0].encoded_image_string))
    assert (gif.n_frames, gif.info["duration"], gif.convert("L").tobytes()) == (2, 250, b"\xff\0")


def test_a_tensor(tmp_path):
    from tensorboard.util.tensor_util import make_ndarray

    (event,) = logged(tmp_path, "add_tensor", "t", tshim.arange(4).view(2, 2)).Tensors("t")
    assert make_ndarray(event.tensor_proto).tolist() == [[0, 1], [2, 3]]


def test_an_embedding_with_too_few_labels_writes_nothing(tmp_path):
    with pytest.raises(AssertionError, match="1 labels for 2 points"):
        logged(tmp_path, "add_embedding", tshim.eye(2), ["a"])
    assert len(list(tmp_path.iterdir())) == 1
