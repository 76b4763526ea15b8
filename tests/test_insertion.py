"""An inserted layer mixes samples, in training only, or the pass is refused with the cause."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from inserting import OPTIONS, gradients, hooked, inserted, layer_of, mix
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import rcf_torch as rcf
from rcf_torch.nn.insert import _MixOutput


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone = nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 6))
        self.head = nn.Linear(6, 2)
        self.reentrant = None

    def forward_features(self, x):
        if self.reentrant is None:
            return self.backbone(x)
        return checkpoint(self.backbone, x, use_reentrant=self.reentrant)

    def forward(self, x):
        return self.head(self.forward_features(x))


@pytest.fixture
def plain():
    return Classifier()


@pytest.fixture
def model(plain):
    return inserted(plain, "backbone.1")


@pytest.fixture
def mixing(plain):
    return hooked(plain, "backbone.1")


@pytest.fixture
def x():
    return torch.randn(9, 4, requires_grad=True)


@pytest.mark.parametrize("old_mode", [True, False])
@pytest.mark.parametrize("take", [copy.deepcopy, lambda part: part], ids=["copied", "shared"])
def test_a_reused_backbone_follows_its_new_model(plain, model, mixing, x, take, old_mode):
    new = nn.Sequential(take(model.train(old_mode).backbone))
    assert torch.equal(new.eval()(x), plain.backbone(x))
    assert layer_of(new).graph is None
    assert_close(new.train()(x), mixing.backbone(x))
    assert list(rcf.flow_layers(new)) == ["0.1"]


def test_a_frozen_part_mixes_in_a_training_step_and_not_alone(plain, model, mixing, x):
    model.backbone.eval()
    assert_close(model(x), mixing(x))
    assert_close(model.forward(x), mixing(x))
    assert_close(model.forward_features(x), mixing.forward_features(x))
    assert torch.equal(model.backbone(x), plain.backbone(x))
    with torch.no_grad():
        assert torch.equal(model(x), plain(x))


def test_a_failed_pass_leaves_no_mode_behind(plain, model, x):
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        model(x[:, :3])
    assert torch.equal(model.eval()(x), plain(x))


def test_mix_in_eval(plain, mixing, x):
    with torch.inference_mode():
        assert_close(inserted(plain, "backbone.1", mix_in_eval=True).eval()(x), mixing(x))


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpoints_repeat_a_frozen_part(model, mixing, x, reentrant, whole):
    model.backbone.eval()
    model.reentrant = None if whole else reentrant
    output = checkpoint(model, x, use_reentrant=reentrant) if whole else model(x)
    output.square().sum().backward()
    expected = gradients(mixing, mixing(x).square().sum())
    assert_close([p.grad for p in model.parameters()], list(expected))


def test_a_layer_that_is_not_reached_is_refused(plain, x):
    plain.unused = nn.ReLU()
    model = inserted(plain, "unused")
    with pytest.raises(RuntimeError, match="finished without calling"):
        model(x)
    assert torch.equal(model.eval()(x), plain(x))
    with pytest.raises(ValueError, match="name the MultiheadAttention"):
        rcf.insert_flow_layer(nn.TransformerEncoderLayer(4, 2), "self_attn.out_proj")
    with pytest.raises(ValueError, match="lazy module"):
        rcf.insert_flow_layer(nn.LazyLinear(3), "")


def test_a_sequential_that_reuses_its_last_child_mixes_once(x):
    activation = nn.Tanh()
    plain = nn.Sequential(activation, nn.Linear(4, 4), activation)
    assert_close(inserted(plain, "")(x), mix(plain(x)))


def test_several_layers(plain, x):
    model = rcf.insert_flow_layer(inserted(plain, "backbone.2"), "backbone", **OPTIONS)
    assert list(rcf.flow_layers(model)) == ["backbone", "backbone.2"]
    assert_close(model(x), plain.head(mix(mix(plain.backbone(x)))))


@pytest.mark.parametrize("sequential", [False, True])
def test_compiled_code_sees_insertion_and_removal(plain, x, sequential):
    torch.compiler.reset()
    plain, after = (plain.backbone, "1") if sequential else (plain, "backbone.1")
    expected, mixed = plain(x), hooked(plain, after)(x)
    compiled = torch.compile(plain, fullgraph=True, backend="eager")
    assert_close(compiled(x), expected)
    rcf.insert_flow_layer(plain, after, **OPTIONS)
    assert_close(compiled(x), mixed)
    with torch.compiler.set_stance("fail_on_recompile"):
        layer_of(plain).curvature_loss().backward()
        compiled(x).sum().backward()
        compiled(x)
    assert layer_of(plain).curvature_loss().requires_grad
    rcf.remove_flow_layers(plain)
    assert_close(compiled(x), expected)


@pytest.mark.parametrize("reentrant", [None, False, True])
def test_graph_breaks_keep_the_mode_of_each_pass(x, reentrant):
    class Broken(Classifier):
        def forward(self, x):
            torch._dynamo.graph_break()
            return super().forward(x)

    torch.compiler.reset()
    plain = Broken()
    model, mixing = inserted(plain, "backbone.1"), hooked(plain, "backbone.1")
    model.backbone.eval()
    model.reentrant = reentrant
    compiled, expected = torch.compile(model, backend="eager"), gradients(mixing, mixing(x).sum())
    for _ in range(2):
        model.zero_grad()
        compiled(x).sum().backward()
        assert_close([p.grad for p in model.parameters()], list(expected))
    assert_close(compiled.eval()(x), plain(x))


def test_compiled_code_follows_the_mode_and_a_second_layer(plain, model, mixing, x):
    torch.compiler.reset()
    compiled = torch.compile(model, fullgraph=True, backend="eager")
    for training in False, True, False, True:
        assert_close(compiled.train(training)(x), (mixing if training else plain)(x))
    rcf.insert_flow_layer(model, "", **OPTIONS)
    assert_close(compiled(x), mix(mixing(x)))


def test_a_compiled_step_with_the_curvature_loss(model, x):
    def step(x):
        return model(x).square().sum() + layer_of_model.curvature_loss()

    torch.compiler.reset()
    layer_of_model = layer_of(model)
    compiled = torch.compile(step, fullgraph=True, backend="aot_eager")
    for _ in range(3):
        assert_close(gradients(model, compiled(x)), gradients(model, step(x)))


def test_replicas_in_threads(model, mixing):
    def replicate(module):
        replica = module._replicate_for_data_parallel()
        replica._parameters = module._parameters
        replica._modules = {name: replicate(child) for name, child in module.named_children()}
        return replica

    batches = [torch.randn(n, 4) for n in range(5, 25)]
    model.backbone.eval()
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda batch: replicate(model)(batch), batches))
    assert_close(found, [mixing(batch) for batch in batches])


@pytest.mark.parametrize("backend", ["native", "torch"])
def test_the_loss_of_a_siamese_net_is_whole_or_refused(plain, x, backend):
    model, other = inserted(plain, "backbone.1", backend=backend), torch.randn(9, 4)
    layer = layer_of(model)
    model(x), model(other)
    with pytest.raises(RuntimeError, match="after each pass"):
        layer.curvature_loss()
    losses = []
    for batch in x, other:
        model(batch)
        losses.append(layer.curvature_loss())

    class Siamese(nn.Module):
        def __init__(self):
            super().__init__()
            self.backbone = copy.deepcopy(plain.backbone)

        def forward(self, left, right):
            return self.backbone(left) - self.backbone(right)

    both = inserted(Siamese(), "backbone.1")
    both(x, other)
    whole = gradients(both, layer_of(both).curvature_loss())
    assert_close(whole, gradients(model.backbone, sum(losses)))

    model(x).sum().backward()  # A step that does without the loss is no reason to refuse the next.
    model(x)
    assert_close(layer.curvature_loss(), losses[0])


def test_a_loss_without_its_gradient_is_refused(model, x):
    layer = layer_of(model)
    model(x)
    expected = gradients(model, layer.curvature_loss())
    with torch.no_grad():
        model(x)
        assert layer.curvature_loss() > 0
    with pytest.raises(RuntimeError, match="without gradients"):
        layer.curvature_loss()
    model.reentrant = True
    model(x)
    with pytest.raises(RuntimeError, match="use_reentrant=False"):
        layer.curvature_loss()
    model.reentrant = False
    for _ in range(2):
        model(x)
        assert_close(gradients(model, layer.curvature_loss()), expected)


def test_removal_gives_the_plain_model_back(plain, model, x):
    assert "Tanh() -> GeometricFlowLayer(k=3" in str(model)
    assert list(model.state_dict()) == list(plain.state_dict())
    with pytest.raises(RuntimeError, match="remove_flow_layers"):
        torch.jit.script(model.backbone)
    model(x)
    assert rcf.remove_flow_layers(model) is model
    assert str(model) == str(plain)
    assert not rcf.flow_layers(model)
    assert b"rcf_torch" not in pickle.dumps(model)
    for converted in (
        model.backbone,
        torch.jit.script(model.backbone),
        torch.fx.symbolic_trace(model.backbone),
        torch.export.export(model.backbone, (x,)).module(),
    ):
        assert_close(converted(x), plain.backbone(x))


def test_removal_from_a_part_frees_the_whole(plain, model, x):
    rcf.remove_flow_layers(model.backbone)
    assert torch.equal(model(x), plain(x))


def test_a_method_that_was_bound_before_removal_stays_usable(plain, model, x):
    forward = model.forward
    rcf.remove_flow_layers(model)
    assert torch.equal(forward(x), plain(x))


def test_a_slice_of_a_sequential_keeps_its_layer(model, mixing, x):
    assert_close(model.backbone[:2](x), mixing.backbone[:2](x))
    assert_close(pickle.loads(pickle.dumps(model.backbone[:1]))(x), mixing.backbone[:1](x))


@pytest.mark.parametrize("training", [False, True])
def test_a_model_pickled_with_the_hook_of_0_2_0(plain, mixing, x, training):
    old, hook = copy.deepcopy(plain).train(training), _MixOutput()
    vars(hook).update(model=old, name="backbone.1", layer=rcf.GeometricFlowLayer(**OPTIONS))
    old.backbone[1].register_forward_hook(hook)
    model = pickle.loads(pickle.dumps(old))
    for _ in range(2):
        assert_close(model(x), (mixing if training else plain)(x))
    assert not model.backbone[1]._forward_hooks
    assert list(rcf.flow_layers(old)) == ["backbone.1"]


def test_dict_outputs(x):
    class Heads(nn.Module):
        def forward(self, x):
            return {"logits": x[:, :2], "features": x, "ids": torch.arange(len(x))}

    with pytest.raises(RuntimeError, match="key="):
        inserted(Heads(), "")(x)
    with pytest.raises(RuntimeError, match="'feature' of the output is missing"):
        inserted(Heads(), "", key="feature")(x)
    assert_close(inserted(Heads(), "", key="features")(x), Heads()(x) | {"features": mix(x)})
