"""Hugging Face models as classifiers and as encoders. They are tiny, and have random weights."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import tokenizers
import torch
import transformers
from PIL import Image
from samples import hide

import askwise
from askwise import Deep, InputError
from askwise.features.describers.pretrained import Pictures, Sentences

WORDS = ["<end>", "good", "bad", "a", "very", "film", "book"]
TINY = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
TEXT = {**TINY, "vocab_size": len(WORDS), "max_position_embeddings": 12}
IMAGE = {**TINY, "image_size": 16, "patch_size": 8}
TEXTS = [
    f"{'a ' * a}{'very ' * b}{word} {thing}"
    for a in range(3)
    for b in range(3)
    for thing in WORDS[5:]
    for word in WORDS[1:3]
]
MOODS = np.array(["positive" if "good" in text else "negative" for text in TEXTS], dtype=object)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def tokenizer():
    """It has no pad token, and gives token types that few models take."""
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: at for at, word in enumerate(WORDS)}, "<end>"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    names = ["input_ids", "token_type_ids", "attention_mask"]
    return transformers.PreTrainedTokenizerFast(tokenizer_object=words, eos_token="<end>", model_input_names=names)


def saved(folder, network):
    network.save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return str(folder)


def classifier(**settings):
    config = transformers.DistilBertConfig(**TEXT, hidden_dim=16, **settings)
    return transformers.DistilBertForSequenceClassification(config).eval()


def gpt2():
    return transformers.GPT2Config(**TEXT, bos_token_id=0, eos_token_id=0)


@pytest.mark.parametrize("make", [classifier, lambda: transformers.GPT2ForSequenceClassification(gpt2())])
def test_a_classifier_learns_from_a_list_of_strings(make, tmp_path):
    network = transformers.AutoModelForSequenceClassification.from_pretrained(saved(tmp_path, make()))
    before = network.config.to_dict()
    learner = askwise.fit(TEXTS, hide(MOODS, 24), Deep(network, epochs=30, learning_rate=0.01))
    assert np.mean(learner.predict(TEXTS) == MOODS) > 0.9
    assert learner.predict("a bad book").tolist() == ["negative"]
    assert len(learner.predict(["", "very " * 99])) == 2
    assert network.config.to_dict() == before


def test_texts_are_picked_for_a_classifier_from_a_column_or_a_file(tmp_path):
    model, y = Deep(classifier(), epochs=2, tokenizer=tokenizer()), hide(MOODS, 24)
    pl.DataFrame({"review": TEXTS, "mood": y.tolist()}).write_csv(path := tmp_path / "reviews.csv")
    rows = askwise.pick(pl.Series(TEXTS), y, 4, model).rows
    assert len(set(rows) - set(range(24))) == 4
    assert askwise.pick(path, "mood", 4, model).rows.tolist() == rows.tolist()


def test_classes_go_to_the_columns_that_have_their_names():
    network, own = classifier(id2label={0: "POSITIVE", 1: "NEGATIVE"}), tokenizer()
    network.classifier.bias.data = torch.tensor([5.0, 0])
    for model in (
        Deep(network, trained=True, tokenizer=own),
        Deep(transformers.pipeline("text-classification", network, tokenizer=own), trained=True),
    ):
        assert set(model.fit(pd.DataFrame({"text": TEXTS}), MOODS, classes=np.unique(MOODS)).predict(TEXTS)) == {
            "positive"
        }
    assert own.pad_token is None


def test_a_classifier_with_no_tokenizer_beside_it_asks_for_one(tmp_path):
    classifier().save_pretrained(tmp_path)
    with pytest.raises(InputError, match="tokenizer="):
        askwise.fit(TEXTS, MOODS, transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path))


def clip():
    text = TEXT | {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 0}
    return transformers.CLIPModel(transformers.CLIPConfig(text_config=text, vision_config=IMAGE))


@pytest.mark.parametrize(
    "make",
    [
        lambda: transformers.GPT2Model(gpt2()),
        lambda: transformers.T5Model(
            transformers.T5Config(vocab_size=7, d_model=16, d_ff=16, num_layers=1, num_heads=2)
        ),
        lambda: transformers.BertModel(transformers.BertConfig(**TEXT)).half(),
        clip,
    ],
)
def test_a_texts_embedding_does_not_depend_on_the_texts_beside_it(make, tmp_path):
    describe = Sentences(saved(tmp_path, make()))
    vectors = np.array([own.numbers for own in describe(["good film", "bad film", "", "very " * 400])])
    np.testing.assert_allclose(describe(["good film"])[0].numbers, vectors[0], atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    assert np.abs(vectors[0] - vectors[1]).max() > 0.01


@pytest.fixture
def picture(tmp_path, rng):
    Image.fromarray(rng.integers(256, size=(16, 16, 3), dtype=np.uint8)).save(path := tmp_path / "a.png")
    return str(path)


@pytest.mark.parametrize(
    "make",
    [
        lambda: transformers.ViTModel(transformers.ViTConfig(**IMAGE | {"image_size": 24}, num_channels=1)).bfloat16(),
        lambda: transformers.SiglipVisionModel(transformers.SiglipVisionConfig(**IMAGE)),
        clip,
    ],
)
def test_an_image_gets_the_size_and_channels_of_its_encoder(make, picture, tmp_path):
    make().save_pretrained(tmp_path / "model")
    assert np.linalg.norm(Pictures(str(tmp_path / "model"))([picture])[0].numbers) == pytest.approx(1)


def test_an_image_gets_the_colours_that_its_encoder_was_trained_on(picture, tmp_path):
    (network := transformers.ViTModel(transformers.ViTConfig(**IMAGE)).eval()).save_pretrained(
        folder := tmp_path / "model"
    )
    stated = {"size": {"height": 16, "width": 16}, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(stated))
    pixels = torch.tensor(np.array(Image.open(picture))).permute(2, 0, 1)[None] / 127.5 - 1
    expected = torch.nn.functional.normalize(network(pixels).last_hidden_state[:, 0]).detach()[0]
    np.testing.assert_allclose(Pictures(str(folder))([picture])[0].numbers, expected, atol=1e-5)
    with pytest.raises(InputError, match="not for this kind of column"):
        Sentences(str(folder))(["a film"])
