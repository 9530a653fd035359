from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from prostate_qc.errors import ProstateQCError
from prostate_qc.imaging.diffusion import Diffusion
from prostate_qc.imaging.pair import prepare_pair
from prostate_qc.imaging.volume import Grid, Volume
from prostate_qc.measure.protonet.embedder import Embedder
from prostate_qc.measure.protonet.layers import FiLM, conv_norm, instance_norm, reverse_gradient
from prostate_qc.measure.protonet.network import Architecture, ProtoNet
from prostate_qc.simulation.phantom import Pelvis
from prostate_qc.training import loop
from prostate_qc.training.episodes import draw_episode
from prostate_qc.training.protonet import Learner, embed_all, prototypical_loss
from prostate_qc.training.protonet_cases import Samples
from prostate_qc.training.protonet_recipe import Recipe

RECIPES = Path(__file__).parents[4] / "models" / "recipes"
CPU = torch.device("cpu")
TINY = Architecture(width=4, shape=(4, 16, 16), stem_kernel=(1, 3, 3), stem_stride=(1, 2, 2), stem_pool=False)


def toy_cases(count=48, shape=TINY.shape):
    """Severe cases have a bright DWI on one side, and each b-value has its own noise."""
    generator, index = torch.Generator().manual_seed(0), torch.arange(count)
    severe = index % 2 == 1
    images = torch.rand(count, 3, *shape, generator=generator)
    images[severe, 1, :, : shape[1] // 2] += 1
    b = torch.tensor([800.0, 1400.0])[index // 2 % 2]
    return Samples(images, b, 8.0 * severe, index * 0, index // 4, torch.empty(count, 0))


def test_the_gradient_really_reverses():
    features = torch.tensor([1.0, -2.0], requires_grad=True)
    passed = reverse_gradient(features, 0.25)
    (passed * torch.tensor([4.0, 8.0])).sum().backward()
    assert passed.tolist() == [1, -2]
    assert features.grad.tolist() == [-1, -2]


def test_the_encoder_works_against_the_discriminator_which_itself_learns():
    def gradients(alpha):
        learner = Learner(Recipe(architecture=TINY), CPU)
        learner.alpha = alpha
        learner._encode(toy_cases(8), np.random.default_rng(0))[1]["adversary"].backward()
        assert learner.network.t2.stem[0].weight.grad is None
        return learner.network.dwi.stem[0].weight.grad, learner.discriminator.weight.grad

    (reversed_stem, head), (plain_stem, plain_head) = gradients(1.0), gradients(-1.0)
    assert plain_stem.abs().sum() > 0
    assert torch.allclose(reversed_stem, -plain_stem)
    assert torch.equal(head, plain_head)


def test_reversal_warms_up_over_the_first_tenth():
    assert [Recipe().alpha(episode) for episode in (0, 50, 100, 999)] == [0, 0.5, 1, 1]


def test_film_starts_as_the_identity_and_learns_each_b_value_apart():
    film, features, b_index = FiLM(3, 4), torch.randn(2, 4, 2, 3, 3), torch.tensor([0, 2])
    assert torch.equal(film(features, b_index), features)
    film(features, b_index).square().sum().backward()
    torch.optim.SGD(film.parameters(), 0.01).step()
    assert not torch.allclose(film(features, b_index), film(features, b_index.flip(0)))


def test_other_b_values_take_the_nearest_trained_one():
    design = Architecture()
    assert [design.b_values[design.b_index(b)] for b in (0, 1000, 1500, 3000)] == [50, 800, 1400, 2000]


def test_the_background_is_exactly_zero_and_the_foreground_standard():
    image = 500 * torch.rand(1, 1, 4, 8, 8)
    foreground, result = image > image.mean(), instance_norm(image, masked=True)
    assert not result[~foreground].any()
    assert result[foreground].mean() == pytest.approx(0, abs=1e-5)
    assert result[foreground].std(correction=0) == pytest.approx(1, abs=1e-4)
    assert not instance_norm(image * 0, masked=True).any()


def test_the_loss_is_the_papers():
    support = torch.tensor([[[3.0, 0], [0.1, 0]], [[0, 2.0], [0, 5.0]]])
    queries = torch.tensor([[[7.0, 0]], [[0, 0.2]]])
    assert prototypical_loss(support, queries, 1) == pytest.approx(np.log(1 + np.exp(-1)))


@given(st.integers(0, 10**6))
def test_no_patient_is_in_both_support_and_query(seed):
    rng = np.random.default_rng(seed)
    worse, patients = rng.random(200) < 0.25, rng.integers(20, size=200)
    support, queries = draw_episode(worse, patients, rng, 5, 5)
    assert not set(patients[support]) & set(patients[queries])
    assert worse[support].tolist() == worse[queries].tolist() == [False] * 5 + [True] * 5
    assert len({*support, *queries}) == 20


def test_one_patient_makes_no_episode():
    with pytest.raises(ProstateQCError, match="more patients"):
        draw_episode(np.arange(40) % 2 == 0, np.zeros(40, int), np.random.default_rng(0), 5, 5)


def test_gradients_in_bfloat16_hold_on_a_map_two_slices_deep():
    conv = conv_norm(32, 32)[0].to(memory_format=torch.channels_last_3d)
    features = torch.randn(20, 32, 2, 3, 3).contiguous(memory_format=torch.channels_last_3d)
    plain = torch.nn.functional.conv3d(features, conv.weight, padding=1)
    with torch.autocast("cpu", torch.bfloat16):
        halved = conv(features)
    exact, found = (
        torch.autograd.grad(each.float().square().sum(), conv.weight)[0] for each in (plain, halved)
    )
    assert (found - exact).norm() < 0.02 * exact.norm()


def test_the_default_recipe_is_the_papers_and_trains_at_its_width(tmp_path):
    paper = Recipe.load(RECIPES / "protonet-paper.toml")
    assert paper == Recipe()
    design = paper.architecture.model_copy(update={"shape": (8, 32, 32)})
    short = {"architecture": design, "epochs": 1, "episodes_per_epoch": 1, "shots": 1, "queries": 1}
    learner = Learner(paper.model_copy(update=short), CPU)
    assert sum(weights.numel() for weights in learner.network.t2.parameters()) == pytest.approx(
        33e6, rel=0.01
    )
    layers = [learner.network.t2.stem[0], learner.network.dwi.stem[0], learner.network.fusion[3].share]
    before = [layer.weight.clone() for layer in layers]
    learner.meta_train(toy_cases(8, design.shape), tmp_path / "checkpoint")
    (tmp_path / "checkpoint").unlink()
    assert not any(torch.equal(old, layer.weight) for old, layer in zip(before, layers, strict=True))


def test_a_misspelt_setting_is_named(tmp_path):
    (tmp_path / "recipe.toml").write_text("[architecture]\nwidht = 8\n")
    with pytest.raises(ProstateQCError, match=r"architecture\.widht"):
        Recipe.load(tmp_path / "recipe.toml")


def test_training_learns_and_a_stopped_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "SAVE_EVERY", 5)
    recipe, cases = Recipe(architecture=TINY, epochs=1, episodes_per_epoch=45, rate=3e-3), toy_cases()
    whole = Learner(recipe, CPU)
    whole.meta_train(cases, tmp_path / "whole")
    embeddings = torch.from_numpy(embed_all(whole.network, cases)).unflatten(0, (-1, 2)).transpose(0, 1)
    assert prototypical_loss(embeddings[:, :5], embeddings[:, 5:], 1) < 0.55  # chance is 0.69

    def stop_at_seven(_, episode, alpha=Recipe.alpha):
        if episode == 7:
            raise KeyboardInterrupt
        return alpha(recipe, episode)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Recipe, "alpha", stop_at_seven)
        Learner(recipe, CPU).meta_train(cases, tmp_path / "stopped")
    resumed = Learner(recipe, CPU)
    resumed.meta_train(cases, tmp_path / "stopped")
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict())


def test_an_embedding_ignores_the_scanners_scale_and_where_the_patient_lies(tmp_path):
    ProtoNet(Recipe.load(RECIPES / "protonet-bundle.toml").architecture).save(tmp_path / "weights")
    embedder = Embedder(tmp_path / "weights", CPU)
    scan = Pelvis(0).scan(Grid.around(np.zeros(3), np.eye(3), np.array([2.0, 2, 3]), (20, 64, 64)), [1400])

    def embedding(gain, shift_mm):
        affine = scan.t2.affine + np.outer([shift_mm, 0, 0, 0], [0, 0, 0, 1])
        t2, dwi = (Volume(gain * volume.voxels, affine) for volume in (scan.t2, scan.dwi[1400]))
        return embedder.embed(prepare_pair(t2, Diffusion({1400: dwi})), Volume(scan.gland.voxels, affine))

    assert embedding(1, 0) == pytest.approx(embedding(0.01, 80), abs=1e-4)
