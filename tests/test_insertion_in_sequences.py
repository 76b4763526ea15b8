"""An inserted layer in models of sequences: the batch's dimension, causality and padding."""

import pickle

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from inserting import OPTIONS, gradients, hooked, inserted, mix
from torch import nn
from torch.testing import assert_close

import rcf_torch as rcf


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
