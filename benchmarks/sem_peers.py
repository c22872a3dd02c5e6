"""Tasaka's 3C-SEM for 15 five-point items in JAGS and in NumPyro. Each returns standardised draws and CPU seconds."""

import resource
import subprocess
import time
from pathlib import Path

import numpy as np

ITEM_COUNT = 15
CONSTRUCT_INDICES = np.repeat([0, 1, 2], 5)
#: The standardised loadings, then the two paths.
QUANTITY_COUNT = ITEM_COUNT + 2
INITIAL_THRESHOLDS = np.tile([-1.5, -0.5, 0.5, 1.5], (ITEM_COUNT, 1))

_JAGS_MODEL = """model {{
  for (i in 1:N) {{
    f[i,1] ~ dnorm(0, 1)
    f[i,2] ~ dnorm(rho * f[i,1], 1 / (1 - rho^2))
    f[i,3] ~ dnorm(gamma[1] * f[i,1] + gamma[2] * f[i,2], 1)
    for (j in 1:15) {{
      for (c in 1:4) {{ below[i,j,c] <- phi(tau[j,c] - lambda[j] * (f[i,k[j]] + mu[k[j]])) }}
      p[i,j,1] <- below[i,j,1]
      for (c in 2:4) {{ p[i,j,c] <- below[i,j,c] - below[i,j,c-1] }}
      p[i,j,5] <- 1 - below[i,j,4]
      z[i,j] ~ dcat(p[i,j,1:5])
    }}
  }}
  rho ~ dunif(-1, 1)
  sd[1] <- 1
  sd[2] <- 1
  sd[3] <- sqrt(1 + gamma[1]^2 + gamma[2]^2 + 2 * rho * gamma[1] * gamma[2])
  for (j in 1:15) {{ std[j] <- lambda[j] * sd[k[j]] / sqrt(1 + (lambda[j] * sd[k[j]])^2) }}
  for (m in 1:2) {{ std[15 + m] <- gamma[m] / sd[3] }}
  {priors}
}}"""
#: The priors that are common in BUGS models, with which JAGS is also fastest.
CONVENTIONAL_PRIORS = """
  for (m in 1:3) { mu[m] <- 0 }
  for (m in 1:2) { gamma[m] ~ dnorm(0, 0.25) }
  for (j in 1:15) {
    raw[j] ~ dnorm(0, 0.25)
    lambda[j] <- raw[j]
    for (c in 1:4) { t[j,c] ~ dnorm(0, 0.04) }
    tau[j,1:4] <- sort(t[j,1:4])
  }"""
QOELAB_PRIORS = """
  for (m in 1:3) { mu[m] ~ dnorm(0, 1 / (2 * sd[m])^2) }
  for (m in 1:2) { gamma[m] ~ dt(0, 2, 2) }
  for (j in 1:15) {
    raw[j] ~ dt(0, 0.25, 4)
    lambda[j] <- raw[j] / sd[k[j]]
    for (c in 1:4) { t[j,c] ~ dnorm(0, 0.16) }
    tau[j,1:4] <- sort(t[j,1:4]) * sqrt(1 + raw[j]^2)
  }"""


def get_child_cpu_seconds() -> float:
    """Return the total CPU time of the child processes that have ended."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def sample_with_jags(
    answers: np.ndarray, draw_count: int, priors: str = CONVENTIONAL_PRIORS
) -> tuple[np.ndarray, float]:
    """Run one chain in the working directory, from initial values near the truth."""
    Path("model.bug").write_text(_JAGS_MODEL.format(priors=priors))
    Path("data.R").write_text(_format_r_arrays(N=len(answers), k=CONSTRUCT_INDICES + 1, z=answers))
    initial_values = _format_r_arrays(raw=np.ones(ITEM_COUNT), t=INITIAL_THRESHOLDS)
    Path("start.R").write_text(f'{initial_values}\n.RNG.name <- "base::Mersenne-Twister"\n.RNG.seed <- 1')
    setup_commands = ["model in model.bug", "data in data.R", "compile", "parameters in start.R", "initialize"]
    sampling_commands = ["adapt 200", "monitor std", f"update {draw_count}", "coda *"]
    Path("run.cmd").write_text("\n".join([*setup_commands, *sampling_commands, ""]))
    start_seconds = get_child_cpu_seconds()
    subprocess.run(["jags", "run.cmd"], check=True, capture_output=True)
    seconds = get_child_cpu_seconds() - start_seconds
    return np.loadtxt("CODAchain1.txt")[:, 1].reshape(QUANTITY_COUNT, draw_count).T, seconds


def sample_with_numpyro(answers: np.ndarray, draw_count: int) -> tuple[np.ndarray, float]:
    """Run one chain of NUTS. The time includes compilation and 500 warm-up steps."""
    import jax
    import jax.numpy as jnp
    from numpyro.infer import MCMC, NUTS, init_to_value

    initial_values = {"loadings": jnp.ones(ITEM_COUNT), "thresholds": jnp.array(INITIAL_THRESHOLDS)}
    start_seconds = time.process_time()
    kernel = NUTS(_define_numpyro_model, init_strategy=init_to_value(values=initial_values))
    chain = MCMC(kernel, num_warmup=500, num_samples=draw_count, progress_bar=False)
    chain.run(jax.random.PRNGKey(0), answers)
    draws = np.asarray(chain.get_samples()["std"], float)
    return draws, time.process_time() - start_seconds


def _define_numpyro_model(answers: np.ndarray) -> None:
    import jax.numpy as jnp
    import numpyro
    from jax.scipy.special import ndtr
    from numpyro import distributions as dist

    correlation = numpyro.sample("correlation", dist.Uniform(-1, 1))
    paths = numpyro.sample("paths", dist.Normal(0, 2).expand([2]))
    loadings = numpyro.sample("loadings", dist.Normal(0, 2).expand([ITEM_COUNT]))
    unordered_prior = dist.Normal(0, 2).expand(INITIAL_THRESHOLDS.shape)
    threshold_prior = dist.TransformedDistribution(unordered_prior, dist.transforms.OrderedTransform())
    thresholds = numpyro.sample("thresholds", threshold_prior)
    residuals = numpyro.sample("residuals", dist.Normal().expand([3, len(answers)]))

    f1 = residuals[0]
    f2 = correlation * f1 + jnp.sqrt(1 - correlation**2) * residuals[1]
    f3 = paths[0] * f1 + paths[1] * f2 + residuals[2]
    response_means = loadings[:, None] * jnp.stack([f1, f2, f3])[CONSTRUCT_INDICES]
    limits = jnp.pad(thresholds, ((0, 0), (1, 1)), constant_values=(-30, 30))
    lower = jnp.take_along_axis(limits, answers.T - 1, axis=1) - response_means
    upper = jnp.take_along_axis(limits, answers.T, axis=1) - response_means
    probabilities = jnp.where(lower > 0, ndtr(-lower) - ndtr(-upper), ndtr(upper) - ndtr(lower))
    numpyro.factor("answers", jnp.log(probabilities + 1e-30).sum())

    f3_sd = jnp.sqrt(1 + paths @ paths + 2 * correlation * paths[0] * paths[1])
    scaled_loadings = loadings * jnp.array([1, 1, f3_sd])[CONSTRUCT_INDICES]
    numpyro.deterministic("std", jnp.append(scaled_loadings / jnp.sqrt(1 + scaled_loadings**2), paths / f3_sd))


def _format_r_arrays(**arrays) -> str:
    """Format `arrays` as the R assignments that JAGS reads."""
    lines = []
    for name, array in arrays.items():
        values = ",".join(map(str, np.ravel(array, "F")))
        dimensions = ",".join(map(str, np.shape(array) or [1]))
        lines.append(f"{name} <- structure(c({values}), .Dim = c({dimensions}))")
    return "\n".join(lines)
