"""An inserted layer mixes samples, in training only, or the pass is refused with the cause."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import rcf_torch as rcf
from rcf_torch.nn.insert import _MixOutput

OPTIONS = {"k": 3, "lam": 1.0}


def mix(x, mask=None):
    return rcf.GeometricFlowLayer(**OPTIONS)(x, mask)


def inserted(plain, after, **options):
    return rcf.insert_flow_layer(copy.deepcopy(plain), after, **OPTIONS, **options)


def hooked(plain, after, function=mix):
    """The reference: a copy that always applies `function` to that submodule's output."""
    model = copy.deepcopy(plain)
    model.get_submodule(after).register_forward_hook(lambda _, __, output: function(output))
    return model


def layer_of(model):
    (layer,) = rcf.flow_layers(model).values()
    return layer


def gradients(model, loss):
    return torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True)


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


def encoder(batch_first):
    layer = nn.TransformerEncoderLayer(4, 2, 8, dropout=0.0, batch_first=batch_first)
    return nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)


@pytest.mark.parametrize("steps", [5, 7])
@pytest.mark.parametrize("after", ["layers.0", "layers.1.linear1"])
def test_a_sequence_first_transformer_mixes_samples(after, steps):
    plain, x = encoder(batch_first=False), torch.randn(steps, 7, 4)
    expected = hooked(plain, after, lambda y: mix(y.transpose(0, 1)).transpose(0, 1))(x)
    assert_close(inserted(plain, after)(x), expected)
    with pytest.raises(RuntimeError, match="one sequence"):
        inserted(plain, after)(x[:, 0])


def test_the_fast_path_does_not_skip_the_layer():
    plain, x = encoder(batch_first=True).eval(), torch.randn(7, 5, 4)
    model = inserted(plain, "layers.0.linear2", mix_in_eval=True)
    with torch.no_grad():
        assert_close(model(x), hooked(plain, "layers.0.linear2")(x))
    assert b"rcf_torch" not in pickle.dumps(rcf.remove_flow_layers(model))


@pytest.mark.parametrize("batch_first", [False, True])
def test_a_causal_model_is_refused(batch_first):
    plain, x = encoder(batch_first), torch.randn(6, 6, 4)
    causal = nn.Transformer.generate_square_subsequent_mask(6)
    with pytest.raises(RuntimeError, match="causal"):
        inserted(plain, "layers.0")(x, causal)
    assert inserted(plain, "layers.0", allow_lookahead=True)(x, causal).shape == x.shape
    assert_close(inserted(plain, "layers.0")(x, torch.zeros(6, 6)), inserted(plain, "layers.0")(x))


class Tokens(nn.Module):
    """Takes (samples, steps, 4), and says nothing of the order that it uses inside."""

    def __init__(self, inner_dim):
        super().__init__()
        self.norm, self.step = nn.BatchNorm1d(6), nn.Linear(4, 4)
        self.inner_dim = inner_dim

    def forward(self, x, mask=None):
        return self.step(self.norm(x).transpose(0, self.inner_dim).contiguous())


@pytest.mark.parametrize("n", [6, 8])
def test_a_hidden_transposition_is_refused_even_by_coincidence(n):
    plain, x = Tokens(inner_dim=1), torch.randn(n, 6, 4)
    with pytest.raises(RuntimeError, match="batch_dim="):
        inserted(plain, "step")(x)
    expected = mix(plain(x).transpose(0, 1)).transpose(0, 1)
    assert_close(inserted(plain, "step", batch_dim=1)(x), expected)


@pytest.mark.parametrize("after", ["step", ""])
def test_a_coincidence_does_not_stop_a_batch_first_model(after):
    plain, x = Tokens(inner_dim=0), torch.randn(6, 6, 4)
    model = inserted(plain, after)
    assert_close(model(x), mix(plain(x)))
    assert_close(model.state_dict(), plain.state_dict())
    assert all(module.training for module in model.modules())


def test_an_embedding_before_a_sequence_first_part_is_refused():
    plain = nn.Sequential(nn.Embedding(9, 4), encoder(batch_first=False))
    with pytest.raises(RuntimeError, match="batch_first=False"):
        inserted(plain, "0")(torch.randint(9, (5, 7)))


def test_padding_of_unknown_meaning_is_refused():
    with pytest.raises(RuntimeError, match="'mask' does not say"):
        inserted(Tokens(inner_dim=0), "step")(torch.randn(8, 6, 4), torch.ones(8, 6))
    packed = nn.utils.rnn.pack_sequence([torch.randn(3, 4), torch.randn(2, 4)])
    with pytest.raises(RuntimeError, match="PackedSequence"):
        inserted(nn.GRU(4, 4), "")(packed)


@given(st.lists(st.integers(1, 5), min_size=2, max_size=7), st.integers(0, 3))
def test_padded_tokens_are_left_out_of_equation_13(lengths, extra):
    torch.manual_seed(0)
    mask = torch.arange(5 + extra) < torch.tensor(lengths)[:, None]
    x = torch.randn(len(lengths), 5 + extra, 3, dtype=torch.float64)
    layer, real = rcf.GeometricFlowLayer(**OPTIONS), mask[..., None].double()
    layer((x * real)[:, :5])
    weights = torch.eye(len(x)) + layer.graph
    expected = torch.tensordot(weights, x * real, 1) / torch.tensordot(weights, real, 1)
    mixed = layer(x.masked_fill(~mask[..., None], torch.nan), mask)
    assert_close(mixed[mask], expected[mask])
    assert mixed[~mask].isnan().all()
    assert torch.autograd.gradcheck(lambda x: layer(x, mask), x.requires_grad_(), fast_mode=True)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("batch_first", [False, True])
def test_extra_padding_changes_nothing_in_a_transformer(batch_first, compiled):
    model, x = inserted(encoder(batch_first), "layers.0"), torch.randn(7, 9, 4)
    if compiled:
        torch.compiler.reset()
        model = torch.compile(model, fullgraph=True, backend="eager")
    padding = torch.arange(9) >= torch.randint(1, 6, (7, 1))

    def real_tokens(width):
        order = (0, 0 if batch_first else 1)
        output = model(x[:, :width].transpose(*order), None, padding[:, :width])
        return output.transpose(*order)[~padding[:, :width]]

    assert_close(real_tokens(9), real_tokens(5))


@pytest.mark.parametrize(
    ("after", "own"), [("encoder.layers.0", "src"), ("decoder.layers.0", "tgt"), ("", "tgt")]
)
def test_encoder_and_decoder_each_use_their_own_padding(after, own):
    plain = nn.Transformer(4, 2, 1, 1, 8, dropout=0.0, batch_first=True)
    sequences = torch.randn(2, 7, 5, 4)
    padding = {side: torch.arange(5) >= torch.randint(1, 6, (7, 1)) for side in ("src", "tgt")}
    masks = {f"{side}_key_padding_mask": mask for side, mask in padding.items()}
    expected = hooked(plain, after, lambda y: mix(y, ~padding[own]))(*sequences, **masks)
    assert_close(inserted(plain, after)(*sequences, **masks), expected)


def padded_batch():
    generator = torch.Generator().manual_seed(0)
    padding = torch.arange(5) >= torch.randint(1, 6, (8, 1), generator=generator)
    return torch.randn(8, 5, 4, generator=generator), padding


def train_one_rank(rank, folder):
    store = torch.distributed.FileStore(str(folder / "store"), 2)
    torch.distributed.init_process_group("gloo", store=store, rank=rank, world_size=2)
    model = torch.load(folder / "model", weights_only=False)
    x, padding = (part.chunk(2)[rank] for part in padded_batch())
    parallel = nn.parallel.DistributedDataParallel(model)
    parallel(x, src_key_padding_mask=padding).sin().mean().backward()
    torch.save([p.grad for p in model.parameters()], folder / f"gradients{rank}")
    torch.distributed.destroy_process_group()


def test_padded_batches_across_ranks(tmp_path):
    model = inserted(encoder(batch_first=True), "layers.0", across_ranks=True)
    torch.save(model, tmp_path / "model")
    torch.multiprocessing.spawn(train_one_rank, (tmp_path,), nprocs=2)
    x, padding = padded_batch()
    expected = gradients(model, model(x, src_key_padding_mask=padding).sin().mean())
    assert_close(torch.load(tmp_path / "gradients1"), list(expected))


def test_dict_outputs(x):
    class Heads(nn.Module):
        def forward(self, x):
            return {"logits": x[:, :2], "features": x, "ids": torch.arange(len(x))}

    with pytest.raises(RuntimeError, match="key="):
        inserted(Heads(), "")(x)
    with pytest.raises(RuntimeError, match="'feature' of the output is missing"):
        inserted(Heads(), "", key="feature")(x)
    assert_close(inserted(Heads(), "", key="features")(x), Heads()(x) | {"features": mix(x)})
