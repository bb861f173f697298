"""The cut-down Whisper against transformers' own."""

import numpy as np
import pytest
import torch
import transformers

from slid_batch.language.arithmetic import Arithmetic
from slid_batch.language.models import Checkpoint
from slid_batch.language.whisper import LONGEST, Whisper
from slid_batch.language.whisper_ears import encoder_features
from tests.helpers import prompts

TINY = Checkpoint.named("tiny")


@pytest.fixture(scope="module")
def oracle():
    """Clips, with transformers' encoder states and language logits for each."""
    model = transformers.WhisperForConditionalGeneration.from_pretrained(
        TINY.source.fetch()[0].parent
    )
    start, answers = torch.tensor([[model.config.decoder_start_token_id]]), []
    for clip in (prompts("it")[0], prompts("ru")[1][:40_123]):
        features = transformers.WhisperFeatureExtractor()(
            clip, sampling_rate=16_000, return_tensors="pt"
        )
        with torch.inference_mode():
            output = model(features.input_features, decoder_input_ids=start)
        logits = output.logits[0, 0, list(TINY.language_tokens.values())]
        answers.append((clip, output.encoder_last_hidden_state[0].numpy(), logits.numpy()))
    return answers


def test_without_its_shortcuts_it_is_transformers_whisper(oracle):
    whisper = Whisper(TINY, Arithmetic.choose("float32"), padding_frames=10**4, full_share=1)
    for clip, states, logits in oracle:
        np.testing.assert_allclose(whisper.logits(clip), logits, atol=0.02)
        np.testing.assert_allclose(ours := whisper.states(clip), states[: len(ours)], atol=0.05)


@pytest.mark.parametrize("arithmetic", ["auto", "bfloat16", "float32"])
def test_the_fast_path_gives_transformers_answers(oracle, arithmetic):
    whisper = Whisper(TINY, Arithmetic.choose(arithmetic))
    for clip, _, logits in oracle:
        ours = whisper.logits(clip)
        assert ours.argmax() == logits.argmax()
        assert np.corrcoef(ours, logits)[0, 1] > 0.8


@pytest.mark.parametrize("rows", [1, 7, 200])
def test_the_chosen_arithmetic_is_right_on_rows_of_any_scale(rows):
    random = torch.Generator().manual_seed(rows)
    weight, bias = torch.randn(96, 384, generator=random), torch.zeros(96)
    inputs = torch.randn(rows, 384, generator=random) * torch.logspace(-3, 3, rows)[:, None]
    inputs[0], weight[0] = 1, 1  # The largest products, which can overflow 16-bit sums.
    arithmetic = Arithmetic.choose()
    ours = arithmetic.linear(weight, bias)(inputs.to(arithmetic.device)).cpu()
    exact = inputs @ weight.T
    assert ((ours - exact).norm(dim=1) / exact.norm(dim=1)).max() < 0.03


def test_lone_large_weights_keep_all_their_bits_and_neighbours_do_not_overflow():
    weight = torch.zeros(3, 64)
    weight[0, ::4], weight[0, 2::4] = 127, 1
    weight[1, 1:3], weight[2, :2] = 100, -100
    arithmetic = Arithmetic.choose()
    ours = arithmetic.linear(weight)(torch.ones(40, 64, device=arithmetic.device)).cpu()
    torch.testing.assert_close(ours[:, 0], torch.full((40,), 2048.0), rtol=1e-3, atol=0)
    torch.testing.assert_close(ours, weight.sum(1).expand(40, 3), rtol=0.01, atol=0)


@pytest.mark.parametrize(("length", "steps"), [(160, 1), (56_000, 4), (LONGEST + 16_000, 30)])
def test_encoder_features_take_any_slice(length, steps):
    whisper = Whisper(TINY, Arithmetic.choose())
    rows = encoder_features(whisper, np.resize(prompts("fr")[0], length))
    assert rows.shape == (1 + steps, 384)
    np.testing.assert_allclose(rows[0], rows[1:].mean(axis=0), atol=0.1)
