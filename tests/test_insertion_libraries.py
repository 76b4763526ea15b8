"""The inserted layer in tiny, random models of timm, Hugging Face and PyG."""

import copy
import pickle

import pytest
import torch
from inserting import gradients, hooked, inserted, layer_of, mix
from torch.testing import assert_close

import rcf_torch as rcf

TIMM = {
    "resnet10t": {"channels": (8, 8, 8, 8)},
    "vit_tiny_patch16_224": {"img_size": 32, "depth": 2, "embed_dim": 12},
    "swin_tiny_patch4_window7_224": {
        "img_size": 32,
        "window_size": 4,
        "embed_dim": 6,
        "depths": (1, 1),
        "num_heads": (1, 1),
        "drop_path_rate": 0.0,
    },
}


def vision_model(name):
    return pytest.importorskip("timm").create_model(name, num_classes=3, **TIMM[name])


@pytest.mark.parametrize("method", ["__call__", "forward_features"])
@pytest.mark.parametrize(
    ("name", "after"), [("resnet10t", "layer3"), ("vit_tiny_patch16_224", "blocks")]
)
def test_timm_checkpointing(name, after, method):
    plain, images = vision_model(name), torch.randn(5, 3, 32, 32)  # The ViT has 5 tokens too.
    model, reference = inserted(plain, after), hooked(plain, after)
    model.set_grad_checkpointing()
    found, expected = (getattr(each, method)(images).sin().sum() for each in (model, reference))
    assert_close(gradients(model, found), gradients(reference, expected))
    assert layer_of(model).graph.shape == (5, 5)


def test_timm_reset_classifier():
    model, images = inserted(vision_model("resnet10t"), "global_pool"), torch.randn(4, 3, 32, 32)
    model.forward_head(model.forward_features(images))
    assert layer_of(model).graph.shape == (4, 4)
    model.reset_classifier(5)
    for run in model, model.forward_features:
        with pytest.raises(RuntimeError, match="replaced"):
            run(images)
    rcf.insert_flow_layer(rcf.remove_flow_layers(model), "global_pool")(images)
    assert layer_of(model).graph.shape == (4, 4)


@pytest.mark.parametrize("n", [3, 16])
def test_swin_windows_are_refused(n):
    plain, images = vision_model("swin_tiny_patch4_window7_224"), torch.randn(n, 3, 32, 32)
    with pytest.raises(RuntimeError, match="windows"):
        inserted(plain, "layers.0.blocks.0.attn").forward_features(images)
    after = "layers.0.blocks.0"
    assert_close(inserted(plain, after)(images), hooked(plain, after)(images))


@pytest.fixture
def pyg():
    return pytest.importorskip("torch_geometric")


def test_pyg_batches(pyg):
    class Graphs(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.pool = pyg.nn.GCNConv(3, 4), pyg.nn.MeanAggregation()

        def forward(self, x, edge_index=None, batch=None):
            if edge_index is None:
                x, edge_index, batch = x.x, x.edge_index, x.batch
            return self.pool(self.conv(x, edge_index), batch)

    path = torch.tensor([[0, 1, 2, 3], [1, 2, 3, 4]])
    graphs = [pyg.data.Data(torch.randn(5, 3), path) for _ in range(6)]
    plain, data = Graphs(), pyg.data.Batch.from_data_list(graphs)
    for arguments in (data,), (data.x, data.edge_index, data.batch):
        with pytest.raises(RuntimeError, match="batch of graphs"):
            inserted(plain, "conv")(*arguments)
        assert_close(inserted(plain, "pool")(*arguments), mix(plain(*arguments)))
    with pytest.raises(RuntimeError, match="several graphs"):
        inserted(plain, "conv")(data.x, data.edge_index)
    for one_graph in (graphs[0],), (graphs[0].x, path):
        assert_close(inserted(plain, "conv")(*one_graph), hooked(plain, "conv")(*one_graph))
    assert "GCNConv(3, 4) -> GeometricFlowLayer" in str(inserted(plain, "conv"))


def test_pyg_sequential_which_generates_its_forward(pyg):
    steps = [
        (pyg.nn.GCNConv(3, 4), "x, edge_index -> x"),
        torch.nn.Tanh(),
        (pyg.nn.global_mean_pool, "x, batch -> x"),
    ]
    plain, path = pyg.nn.Sequential("x, edge_index, batch", steps), torch.tensor([[0, 1], [1, 2]])
    data = pyg.data.Batch.from_data_list([pyg.data.Data(x, path) for x in torch.randn(6, 3, 3)])
    arguments = data.x, data.edge_index, data.batch
    with pytest.raises(RuntimeError, match="batch of graphs"):
        inserted(plain, "module_1")(*arguments)
    model = inserted(plain, "")
    for twin in model, copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        assert_close(twin(*arguments), mix(plain(*arguments)))
    assert_close(rcf.remove_flow_layers(model)(*arguments), plain(*arguments))


@pytest.fixture
def transformers():
    return pytest.importorskip("transformers")


@pytest.fixture
def bert_config(transformers):
    return transformers.BertConfig(
        vocab_size=20,
        hidden_size=8,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=8,
        hidden_dropout_prob=0.0,
        attention_probs_dropout_prob=0.0,
        initializer_range=0.5,
    )


def sentences(width, seed=0):
    """Six sentences of up to five tokens, padded to `width`."""
    generator = torch.Generator().manual_seed(seed)
    ids = torch.nn.functional.pad(torch.randint(1, 20, (6, 5), generator=generator), (0, width - 5))
    mask = torch.arange(width) < torch.randint(1, 6, (6, 1), generator=generator)
    return {"input_ids": ids * mask, "attention_mask": mask.long()}


@pytest.mark.parametrize(
    "after", ["", "embeddings", "encoder", "encoder.layer.0", "encoder.layer.0.output", "pooler"]
)
def test_bert_ignores_extra_padding(transformers, bert_config, after):
    plain = transformers.BertModel(bert_config)
    model = inserted(plain, after)
    even, short, long = (model(**sentences(width)) for width in (6, 5, 11))
    assert type(short) is type(plain(**sentences(5)))
    real = sentences(5)["attention_mask"].bool()
    for other in even, long:
        assert_close(other.pooler_output, short.pooler_output)
        assert_close(other.last_hidden_state[:, :5][real], short[0][real])
    assert not torch.allclose(short.pooler_output, plain(**sentences(5)).pooler_output, atol=1e-3)
    assert_close(model.eval()(**sentences(5)), plain(**sentences(5)))


def test_a_compiled_model_output_keeps_its_order(transformers, bert_config):
    torch.compiler.reset()
    model = inserted(transformers.BertModel(bert_config), "")
    compiled = torch.compile(model, fullgraph=True, backend="eager")
    assert_close(compiled(**sentences(7)).to_tuple(), model(**sentences(7)).to_tuple())


def test_a_part_of_bert_reads_the_expanded_mask(transformers, bert_config):
    plain = transformers.BertModel(bert_config)
    expected = inserted(plain, "encoder.layer.0")(**sentences(7))
    plain.encoder = inserted(plain.encoder, "layer.0")
    assert_close(plain(**sentences(7)), expected)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpoints_use_the_padding_of_their_own_pass(transformers, bert_config, reentrant):
    model = inserted(transformers.BertModel(bert_config), "encoder.layer.0.output")
    checkpointed = copy.deepcopy(model)
    checkpointed.gradient_checkpointing_enable({"use_reentrant": reentrant})
    for each in model, checkpointed:
        left, right = (each(**sentences(7, seed)).pooler_output for seed in (1, 2))
        (left * right).sum().backward()
    assert_close(*([p.grad for p in each.parameters()] for each in (model, checkpointed)))


def test_a_hugging_face_head_sees_the_mixing(transformers, bert_config, tmp_path):
    plain = transformers.BertForSequenceClassification(bert_config)
    model, batch = inserted(plain, "bert"), sentences(7)
    assert_close(model(**batch).logits, plain.classifier(mix(plain.bert(**batch).pooler_output)))
    assert len(model(**batch, output_hidden_states=True).hidden_states) == 3
    with pytest.raises(RuntimeError, match="already holds the loss"):
        inserted(plain, "")(**batch, labels=torch.arange(6) % 2)
    model.save_pretrained(tmp_path)
    loaded = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path)
    assert_close(loaded(**batch).logits, plain(**batch).logits)


def test_a_language_model_is_refused(transformers):
    config = transformers.GPT2Config(vocab_size=20, n_embd=8, n_layer=1, n_head=2)
    with pytest.raises(RuntimeError, match="causal"):
        inserted(transformers.GPT2Model(config), "h.0")(**sentences(7))


@pytest.mark.parametrize("after", ["0", "1"])
def test_sentence_transformers(transformers, bert_config, tmp_path, after):
    library = pytest.importorskip("sentence_transformers")
    transformers.BertModel(bert_config).save_pretrained(tmp_path)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"abcdefghijklmno"]
    (tmp_path / "vocab.txt").write_text("\n".join(words))
    transformers.BertTokenizer.from_pretrained(tmp_path).save_pretrained(tmp_path)
    plain = library.SentenceTransformer(str(tmp_path), device="cpu", local_files_only=True).train()
    model = inserted(plain, after)
    short, long = (model(sentences(width))["sentence_embedding"] for width in (5, 11))
    assert_close(long, short)
    assert not torch.allclose(short, plain(sentences(5))["sentence_embedding"], atol=1e-3)
    assert_close(model.encode(["a b", "c", "d e f"]), plain.encode(["a b", "c", "d e f"]))
