import copy
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

from qoelab.physio._algorithms.evaluation import jobs
from qoelab.physio._algorithms.learners import layers
from qoelab.physio._algorithms.learners.hyperparameters import Hyperparameters
from qoelab.physio._algorithms.learners.network_training import (
    TrainingRun,
    estimate_run_bytes,
    train_network,
    train_stack,
)
from qoelab.physio._algorithms.learners.networks import Network
from qoelab.physio._algorithms.learners.torch_runtime import isolate_torch_state

UNITS_BY_KIND = {"bilstm": (5, 3), "transformer": (8,), "convlstm": (3,)}
LAYOUT = np.arange(6).reshape(3, 2)
TRIAL_COUNT = 90
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))]


def build_mixed_jobs(kind):
    """Build jobs that differ in all that a stack permits, and one of another shape."""
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=TRIAL_COUNT)
    X = (rng.normal(size=(TRIAL_COUNT, 4, 6)) + y[:, None, None]).astype(np.float32)
    indices = np.arange(TRIAL_COUNT)
    hyperparameters = Hyperparameters(kind, UNITS_BY_KIND[kind], dropout=0.2, l2=1e-4, epochs=3)
    job = jobs.TrainingJob(hyperparameters, X, y, 3, LAYOUT, indices < 50, indices >= 50, seed=1, device="cpu")
    return [
        job,
        replace(job, hyperparameters=replace(hyperparameters, units=tuple(2 * size for size in UNITS_BY_KIND[kind]))),
        replace(job, hyperparameters=replace(hyperparameters, dropout=0.7, l2=0.6)),
        replace(job, hyperparameters=replace(hyperparameters, epochs=1), seed=2),
        replace(job, y=y % 2, masked_columns=(1, 4)),
        replace(job, train_mask=indices >= 10, test_mask=indices < 10),
        replace(job, train_mask=indices < 7),
        replace(job, train_mask=indices < 1),
    ]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", UNITS_BY_KIND)
def test_stacked_training_matches_sequential_training_on_the_cpu(kind, device):
    mixed_jobs = build_mixed_jobs(kind)
    stacked = jobs.run_jobs_in_stacks([replace(job, device=device) for job in mixed_jobs], max_bytes=2**30)
    for job, probabilities in zip(mixed_jobs, stacked, strict=True):
        assert_allclose(probabilities, jobs.run_training_job(job), atol=2e-5)  # rounding in single precision


@pytest.mark.parametrize("kind", UNITS_BY_KIND)
def test_training_keeps_all_tensors_on_its_device(kind):
    """The meta device has no values, so it refuses a tensor of the CPU and any read that would stall a GPU."""
    job = build_mixed_jobs(kind)[3]
    run = TrainingRun(job.hyperparameters, job.X[:4, :2], job.y[:4], job.seed)
    network = train_stack([run, run], 3, LAYOUT, "meta")
    assert {(tensor.device.type, len(tensor)) for tensor in network.get_weights().values()} == {("meta", 2)}


def test_stacks_stay_within_the_memory_limit(monkeypatch):
    mixed_jobs = build_mixed_jobs("bilstm")
    monkeypatch.setattr(jobs, "_run_stack", lambda stack, rng: [(job, len(stack)) for job in stack])
    run_bytes = estimate_run_bytes(mixed_jobs[0].hyperparameters, mixed_jobs[0].X, 3, LAYOUT)
    for max_bytes, expected_sizes in [(4 * run_bytes, [4, 1, 4, 4, 4, 3, 3, 3]), (1, [1] * 8)]:
        assert jobs.run_jobs_in_stacks(mixed_jobs, max_bytes) == list(zip(mixed_jobs, expected_sizes, strict=True))


@pytest.mark.parametrize(
    ("create_layer", "apply_stacked", "apply_reference"),
    [
        (
            lambda: nn.LSTM(8, 3, batch_first=True, bidirectional=True),
            layers.apply_bidirectional_lstm,
            lambda layer, inputs: layer(inputs)[0],
        ),
        (
            lambda: nn.TransformerEncoderLayer(8, 4, 16, dropout=0, batch_first=True),
            layers.apply_encoder_layer,
            lambda layer, inputs: layer(inputs),
        ),
        (
            lambda: nn.BatchNorm1d(8),
            lambda layer, inputs: layers.apply_batch_norm(layer, inputs, layers.TrainingBatch(torch.ones(2, 5), 0, 0)),
            lambda layer, inputs: layer(inputs.mT).mT,
        ),
    ],
    ids=["lstm", "encoder", "batch_norm"],
)
def test_stacked_layer_matches_pytorch(create_layer, apply_stacked, apply_reference):
    torch.manual_seed(0)
    references = [create_layer(), create_layer()]
    for reference in references:
        for parameter in reference.parameters():
            nn.init.normal_(parameter, std=0.5)
    stacked = copy.deepcopy(references[0])
    parameters, _ = torch.func.stack_module_state(references)
    Network.assign_stack(stacked, parameters)
    inputs = torch.randn(2, 5, 4, 8)
    expected = torch.stack(list(map(apply_reference, references, inputs, strict=True)))
    assert_allclose(apply_stacked(stacked, inputs).detach(), expected.detach(), atol=1e-5)


def test_dropout_has_the_rate_of_each_model_and_keeps_the_mean():
    noise = torch.arange(-(2**15), 2**15, dtype=layers.NOISE_DTYPE).expand(2, 1, -1)
    outputs = layers.apply_dropout(torch.ones(noise.shape), layers.TrainingBatch(None, torch.tensor([0, 0.7]), noise))
    assert_allclose((outputs == 0).float().mean(dim=(1, 2)), [0, 0.7], atol=1e-4)
    assert_allclose(outputs.mean(dim=(1, 2)), 1, atol=1e-4)


def test_training_matches_adam_and_cross_entropy_of_pytorch(monkeypatch):
    monkeypatch.setattr("qoelab.physio._algorithms.learners.networks._DENSE_DROPOUT", 0.0)
    job = build_mixed_jobs("bilstm")[0]
    run = TrainingRun(replace(job.hyperparameters, dropout=0, l2=0.01, epochs=5), job.X[:20], job.y[:20], seed=3)
    trained = dict(train_network(run, 3, LAYOUT, "cpu"))
    torch.manual_seed(run.seed)
    network = Network(run.hyperparameters, 6, LAYOUT, 3)
    network.assign_stack({name: tensor[None] for name, tensor in network.get_weights().items()})
    parameters = dict(network.named_parameters())
    targets = torch.tensor(run.y)
    moments = [[torch.zeros_like(parameter) for parameter in parameters.values()] for _ in range(2)]
    for step in range(1, 6):
        batch = layers.TrainingBatch(
            torch.ones(1, 20), torch.zeros(1), torch.zeros(1, 20, 999, dtype=layers.NOISE_DTYPE)
        )
        logits = network(torch.tensor(run.X[None]), batch)[0]
        loss = nn.functional.cross_entropy(logits, targets, weight=1 / targets.bincount())
        loss += 0.01 * sum(parameter.square().sum() for name, parameter in parameters.items() if "weight_ih" in name)
        gradients = [gradient.contiguous() for gradient in torch.autograd.grad(loss, list(parameters.values()))]
        with torch.no_grad():  # the kernel of `torch.optim.Adam`, whose constructor takes seconds of imports
            steps = [torch.tensor(float(step))] * len(parameters)
            options = {"lr": 1e-3, "beta1": 0.9, "beta2": 0.999, "weight_decay": 0, "eps": 1e-8}
            torch._fused_adam_(
                list(parameters.values()), gradients, *moments, [], steps, amsgrad=False, maximize=False, **options
            )
    for name, parameter in parameters.items():
        assert_allclose(trained[name], parameter[0].detach(), atol=1e-5, err_msg=name)


def test_training_leaves_the_state_of_pytorch_unchanged(request):
    matmul = torch.backends.cuda.matmul
    request.addfinalizer(partial(setattr, matmul, "fp32_precision", matmul.fp32_precision))
    matmul.fp32_precision = "tf32"
    random_state = torch.get_rng_state()
    with isolate_torch_state():
        assert matmul.fp32_precision == "ieee"
    jobs.run_training_job(build_mixed_jobs("convlstm")[0])
    assert matmul.fp32_precision == "tf32"
    assert_array_equal(torch.get_rng_state(), random_state)
