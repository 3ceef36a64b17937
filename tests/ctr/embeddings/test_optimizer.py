"""`embeddings.optimizer` with the tools that take a torch optimizer."""

import pytest
import torch
from torch.amp import GradScaler
from torch.nn.utils import clip_grad_norm_

from fidstore.ctr import RemoteEmbeddings
from fidstore.featurizer import InputError
from fidstore.store import StoreUnavailable

from ...store.rows import EXACT, level
from ..outages import lose_first_reply
from .rows import FIDS, ROWS, total

ONE_STEP = [2, 1.5, 0.5]


@pytest.fixture
def embeddings(memory_store):
    return RemoteEmbeddings(memory_store(**EXACT))


def loss(embeddings):
    return total(embeddings(ROWS)).mean()


@pytest.mark.parametrize("unscale_first", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("enabled", [True, False])
def test_scaler_steps_with_the_true_gradients(embeddings, unscale_first, dtype, enabled):
    scaler = GradScaler("cpu", init_scale=1024, growth_interval=1, enabled=enabled)
    embeddings.to(dtype)
    for _ in range(3):
        scaler.scale(loss(embeddings).float()).backward()
        if unscale_first:
            scaler.unscale_(embeddings.optimizer)
        scaler.step(embeddings.optimizer)
        scaler.update()
    assert level(embeddings.store, FIDS) == [6, 4.5, 1.5]


@pytest.mark.parametrize("unscale_first", [False, True])
def test_step_that_overflows_is_skipped_and_lowers_the_scale(embeddings, unscale_first):
    scaler = GradScaler("cpu")
    for factor in (torch.inf, 1):
        scaler.scale(loss(embeddings) * factor).backward()
        if unscale_first:
            scaler.unscale_(embeddings.optimizer)
        scaler.step(embeddings.optimizer)
        scaler.update()
    assert scaler.get_scale() == 2**15
    assert level(embeddings.store, FIDS) == ONE_STEP


def test_scaler_goes_on_after_a_step_that_failed(embeddings, monkeypatch):
    scaler = GradScaler("cpu")
    lose_first_reply(monkeypatch, embeddings.store, "update")
    scaler.scale(loss(embeddings)).backward()
    with pytest.raises(StoreUnavailable):
        scaler.step(embeddings.optimizer)
    scaler.update()
    scaler.scale(loss(embeddings)).backward()
    scaler.step(embeddings.optimizer)
    assert level(embeddings.store, FIDS) == [4, 3, 1]


@pytest.mark.parametrize("scale", [2.0, 65536.0])
def test_plain_step_refuses_scaled_gradients_and_keeps_them(embeddings, scale):
    scaler = GradScaler("cpu", init_scale=scale)
    (scaled,) = scaler.scale([loss(embeddings)])
    scaled.backward()
    with pytest.raises(InputError, match=r"scaler\.step\(embeddings\.optimizer\)"):
        embeddings.step()
    assert len(embeddings.store) == 0
    scaler.step(embeddings.optimizer)
    assert level(embeddings.store, FIDS) == ONE_STEP


def test_scaler_of_another_loss_does_not_disturb_a_plain_step(embeddings):
    own = loss(embeddings)
    GradScaler("cpu").scale(torch.ones(1, requires_grad=True)).backward()
    GradScaler("cpu", enabled=False).scale(own).backward()
    embeddings.step()
    assert level(embeddings.store, FIDS) == ONE_STEP


@pytest.mark.parametrize("owner", [lambda embeddings: embeddings, lambda embeddings: embeddings.optimizer])
def test_zero_grad_drops_the_gradients_so_far(embeddings, owner):
    (100 * loss(embeddings)).backward()
    later = loss(embeddings)
    owner(embeddings).zero_grad()
    later.backward()
    embeddings.optimizer.step()
    assert level(embeddings.store, FIDS) == ONE_STEP


@pytest.mark.parametrize(
    "parameters", [RemoteEmbeddings.parameters, lambda embeddings: embeddings.optimizer.param_groups[0]["params"]]
)
def test_clipping_shortens_what_is_sent(embeddings, parameters):
    scaler = GradScaler("cpu")
    scaler.scale(loss(embeddings)).backward()
    scaler.unscale_(embeddings.optimizer)
    assert clip_grad_norm_(parameters(embeddings), 0.5) == 2  # 16 coordinates, each with the gradient -1/2
    scaler.step(embeddings.optimizer)
    assert level(embeddings.store, FIDS) == pytest.approx([0.5, 0.375, 0.125], abs=1e-5)


def test_model_and_its_checkpoint_hold_none_of_the_vectors(embeddings):
    model = torch.nn.Sequential(embeddings)
    checkpoint = embeddings.optimizer.state_dict()
    embeddings.optimizer.load_state_dict(checkpoint)
    loss(embeddings).backward()
    assert (list(model.parameters()), model.state_dict()) == ([], {})
    assert len(embeddings.optimizer.param_groups[0]["params"]) == 1
    embeddings.optimizer.step(lambda: loss(embeddings).backward())
    assert level(embeddings.store, FIDS) == [4, 3, 1]
