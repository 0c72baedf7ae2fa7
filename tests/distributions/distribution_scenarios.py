"""Each distribution's statistics, densities and seeded samples, in float64, and the transforms and divergences."""

import functools
import importlib
import inspect

from tests.recordings import outcome

LOC, SCALE, SHAPE, PROBS = [-0.5, 0.3, 2.0], [0.4, 1.0, 2.5], [0.7, 1.5, 6.0], [0.2, 0.5, 0.9]
MATRIX = [[2.0, 0.3, -0.4], [0.3, 1.0, 0.2], [-0.4, 0.2, 1.5]]
FACTOR = [[1.0, 0, 0], [0.5, 2.0, 0], [-0.3, 0.1, 0.7]]
# A label's first word is the class. Lists become tensors.
ARGUMENTS = {
    "Bernoulli": dict(probs=PROBS),
    "Bernoulli logits": dict(logits=LOC),
    "Beta": dict(concentration1=SHAPE, concentration0=SCALE),
    "Binomial": dict(total_count=2, probs=PROBS),
    "Categorical": dict(probs=SCALE),
    "Categorical logits": dict(logits=MATRIX),
    "Cauchy": dict(loc=LOC, scale=SCALE),
    "Chi2": dict(df=SHAPE),
    "ContinuousBernoulli": dict(probs=[0.2, 0.5005, 0.9]),
    "Dirichlet": dict(concentration=SHAPE),
    "Exponential": dict(rate=SCALE),
    "FisherSnedecor": dict(df1=SHAPE, df2=[1.5, 3.0, 7.0]),
    "Gamma": dict(concentration=SHAPE, rate=SCALE),
    "GeneralizedPareto": dict(loc=LOC, scale=SCALE, concentration=[-0.4, 0.0, 0.8]),
    "Geometric": dict(probs=PROBS),
    "Gumbel": dict(loc=LOC, scale=SCALE),
    "HalfCauchy": dict(scale=SCALE),
    "HalfNormal": dict(scale=SCALE),
    "InverseGamma": dict(concentration=SHAPE, rate=SCALE),
    "Kumaraswamy": dict(concentration1=SHAPE, concentration0=[0.4, 1.2, 2.5]),
    "LKJCholesky": dict(dim=3, concentration=SHAPE),
    "Laplace": dict(loc=LOC, scale=SCALE),
    "LogNormal": dict(loc=LOC, scale=SCALE),
    "LogisticNormal": dict(loc=LOC, scale=SCALE),
    "LowRankMultivariateNormal": dict(loc=LOC, cov_factor=[row[:2] for row in FACTOR], cov_diag=SCALE),
    "Multinomial": dict(total_count=2, probs=SCALE),
    "MultivariateNormal": dict(loc=LOC, covariance_matrix=MATRIX),
    "MultivariateNormal precision": dict(loc=LOC, precision_matrix=MATRIX),
    "MultivariateNormal factor": dict(loc=MATRIX, scale_tril=FACTOR),
    "NegativeBinomial": dict(total_count=SHAPE, probs=PROBS),
    "Normal": dict(loc=LOC, scale=SCALE),
    "OneHotCategorical": dict(logits=LOC),
    "OneHotCategoricalStraightThrough": dict(probs=SCALE),
    "Pareto": dict(scale=SCALE, alpha=SHAPE),
    "Poisson": dict(rate=SHAPE),
    "RelaxedBernoulli": dict(temperature=SCALE, probs=PROBS),
    "RelaxedOneHotCategorical": dict(temperature=[0.7], logits=LOC),
    "StudentT": dict(df=SHAPE, loc=LOC, scale=SCALE),
    "Uniform": dict(low=[-0.5, 0.1, 0.6], high=[0.4, 0.9, 2.5]),
    "VonMises": dict(loc=LOC, concentration=SHAPE),
    "Weibull": dict(scale=SCALE, concentration=SHAPE),
    "Wishart": dict(df=[5.5], covariance_matrix=MATRIX),
}
# PyTorch works these out in float32 or by a float32 polynomial, whatever the dtype.
SINGLE = ("GeneralizedPareto", "Multinomial", "VonMises")
# PyTorch approximates the derivative of their samples, to about 1e-3. It has tests of its own.
FROM_GAMMA = ("Beta", "Chi2", "Dirichlet", "FisherSnedecor", "Gamma", "InverseGamma", "StudentT", "Wishart")
COMBINED = {
    "Independent": lambda d, make: d.Independent(make("Normal"), 1),
    "MixtureSameFamily": lambda d, make: d.MixtureSameFamily(make("Categorical"), make("Normal")),
    "MixtureSameFamily vectors": lambda d, make: d.MixtureSameFamily(
        make("Categorical"), make("MultivariateNormal factor")
    ),
    "TransformedDistribution": lambda d, make: d.TransformedDistribution(
        make("Normal"), [d.TanhTransform(), d.AffineTransform(1.0, -2.0)]
    ),
    "TransformedDistribution reshaped": lambda d, make: d.TransformedDistribution(
        make("Exponential"), [d.ReshapeTransform((3,), (1, 3)), d.ExpTransform().inv]
    ),
}


def package(torch):
    return importlib.import_module(f"{torch.__name__}.distributions")


def tensor(torch, values, change=lambda x: x, label=""):
    dtype = torch.float32 if label in SINGLE else torch.float64
    return change(torch.tensor(values, dtype=dtype)) if isinstance(values, list) else values


def make(torch, label, change=lambda x: x):
    if label in COMBINED:
        return COMBINED[label](package(torch), lambda inner: make(torch, inner, change))
    arguments = {name: tensor(torch, value, change, label) for name, value in ARGUMENTS[label].items()}
    return getattr(package(torch), label.split()[0])(**arguments)


def behaviour(label, torch):
    d = make(torch, label)
    found = {"repr": repr(d), "shapes": [d.batch_shape, d.event_shape], "support": type(d.support).__name__}
    found["flags"] = d.has_rsample, d.has_enumerate_support, d.support.is_discrete, d.support.event_dim
    found |= {name: outcome(getattr, d, name) for name in ("mean", "mode", "variance", "stddev", *d.arg_constraints)}
    if label == "Kumaraswamy":  # PyTorch gives NaN even where there is a mode
        del found["mode"]
    torch.manual_seed(1)
    found["sample"] = sample = d.sample()
    found["rsample"] = outcome(d.rsample)
    found |= {name: outcome(getattr(d, name), sample) for name in ("log_prob", "cdf")}
    found |= {"icdf": outcome(d.icdf, tensor(torch, PROBS, label=label)), "entropy": outcome(d.entropy)}
    found["enumerated"] = [outcome(d.enumerate_support, expand) for expand in (False, True)]
    return found


def expansion(label, torch):
    d = make(torch, label)
    wide = d.expand((2, *d.batch_shape))
    torch.manual_seed(1)
    sample = wide.sample((2,))
    return type(wide).__name__, wide.batch_shape, sample, wide.log_prob(sample), outcome(lambda: wide.mean.shape)


def gradients(label, torch):
    leaves = []
    d = make(torch, label, lambda x: leaves.append(x.requires_grad_()) or x)
    torch.manual_seed(1)
    sample = d.rsample() if d.has_rsample and label not in FROM_GAMMA else d.sample()
    return torch.autograd.grad(d.log_prob(sample).sum(), leaves)


def divergence(p, q, torch):
    return outcome(package(torch).kl_divergence, make(torch, p), make(torch, q, lambda x: x * 0.75))


def divergences(p, torch):
    """With every family of the same shape, so that the pairs which have no formula are recorded too."""
    shape = make(torch, p)._extended_shape()
    found = {q: divergence(p, q, torch) for q in KL_FAMILIES if make(torch, q)._extended_shape() == shape}
    return {q: value for q, value in found.items() if not isinstance(value, str) or "NotImplemented" not in value}


KL_FAMILIES = """Bernoulli Beta Binomial Categorical Cauchy ContinuousBernoulli Dirichlet Exponential Gamma Geometric
    Gumbel HalfNormal Independent Laplace LogNormal LowRankMultivariateNormal MultivariateNormal Normal
    OneHotCategorical Pareto Poisson Uniform Wishart""".split()

TRANSFORMS = {
    "Abs": lambda d, t: d.AbsTransform(),
    "Affine": lambda d, t: d.AffineTransform(t(LOC), -t(SCALE), event_dim=1),
    "Cat": lambda d, t: d.CatTransform([d.ExpTransform(), d.AffineTransform(1, 2)], -1, [2, 1]),
    "Compose": lambda d, t: d.ComposeTransform(
        [d.AffineTransform(1, -2), d.StickBreakingTransform(), d.ExpTransform()]
    ),
    "CorrCholesky": lambda d, t: d.CorrCholeskyTransform(),
    "CumulativeDistribution": lambda d, t: d.CumulativeDistributionTransform(d.Normal(t(LOC), 2.0)),
    "Exp": lambda d, t: d.ExpTransform(),
    "Identity": lambda d, t: d.identity_transform,
    "Independent": lambda d, t: d.IndependentTransform(d.ExpTransform(), 1),
    "Inverse": lambda d, t: d.AffineTransform(2, -3).inv,
    "LowerCholesky": lambda d, t: d.LowerCholeskyTransform(),
    "PositiveDefinite": lambda d, t: d.PositiveDefiniteTransform(),
    "Power": lambda d, t: d.ComposeTransform([d.ExpTransform(), d.PowerTransform(t(LOC))]),
    "Reshape": lambda d, t: d.ReshapeTransform((3, 3), (9,)),
    "Sigmoid": lambda d, t: d.SigmoidTransform(),
    "Softmax": lambda d, t: d.SoftmaxTransform(),
    "Softplus": lambda d, t: d.SoftplusTransform(),
    "Stack": lambda d, t: d.StackTransform([d.ExpTransform(), d.TanhTransform(), d.SigmoidTransform()], 1),
    "StickBreaking": lambda d, t: d.StickBreakingTransform(),
    "Tanh": lambda d, t: d.TanhTransform(),
}


def transform(label, torch):
    f, x = TRANSFORMS[label](package(torch), functools.partial(tensor, torch)), tensor(torch, MATRIX)
    y, cached = f(x), f.with_cache()
    return {
        "values": [y, f.inv(y), outcome(f.log_abs_det_jacobian, x, y), outcome(f.inv.log_abs_det_jacobian, y, x)],
        "shapes": [f.forward_shape(x.shape), f.inverse_shape(y.shape)],
        "sets": [repr(f), repr(f.domain), repr(f.codomain), f.domain.event_dim, f.codomain.event_dim],
        "facts": [f.bijective, outcome(getattr, f, "sign"), outcome(getattr, f, "event_dim"), f.inv.inv is f],
        "cache": cached.inv(cached(x)) is x,
    }


def constraints(torch):
    d, found = package(torch), {}
    c = d.constraints
    built = [c.less_than(1), c.half_open_interval(0, 2), c.integer_interval(0, 1), c.multinomial(2)]
    built += [c.cat([c.positive, c.real], 1, [1, 2]), c.stack([c.positive, c.real, c.unit_interval], -1)]
    named = [value for _, value in sorted(vars(c).items()) if isinstance(value, c.Constraint)]
    values = tensor(torch, [MATRIX, FACTOR, [[1.0, 0, 0], [0.6, 0.8, 0], [0, 0, 1.0]], [[float("nan"), 1, 2]] * 3])
    for constraint in [*named, *built]:
        if not c.is_dependent(constraint):
            given = values[:3] if constraint.event_dim == 2 else values[3 if constraint is c.real else 2]
            maps = [outcome(lambda to=to, one=constraint: repr(to(one))) for to in (d.biject_to, d.transform_to)]
            found[repr(constraint)] = constraint.check(given), constraint.is_discrete, constraint.event_dim, maps
    return found


def refusals(torch):
    d, ones = package(torch), torch.ones(3)

    class Custom(d.Normal):
        def __init__(self):
            super().__init__(0.0, 1.0)

    actions = [
        lambda: d.Normal(0.0, -1.0),
        lambda: d.Normal(0.0, -1.0, validate_args=False).scale,
        lambda: d.Normal("a", 1.0),
        lambda: d.Normal(ones, 1.0).log_prob(torch.ones(2)),
        lambda: d.Normal(0.0, 1.0).log_prob(1.0),
        lambda: d.Exponential(1.0).log_prob(-ones),
        lambda: d.Uniform(1.0, 0.0),
        lambda: d.Bernoulli(),
        lambda: d.Bernoulli(0.5, 0.5),
        lambda: d.Bernoulli(0.5).log_prob(ones / 2),
        lambda: d.Geometric(0.0),
        lambda: d.Categorical(torch.tensor(1.0)),
        lambda: d.Categorical(ones).log_prob(torch.tensor(3)),
        lambda: d.Dirichlet(ones).log_prob(torch.ones(2) / 2),
        lambda: d.MultivariateNormal(ones, -torch.eye(3)),
        lambda: d.MultivariateNormal(ones),
        lambda: d.Independent(d.Normal(0.0, 1.0), 1),
        lambda: d.MixtureSameFamily(d.Categorical(torch.ones(2)), d.Normal(ones, 1.0)),
        lambda: d.Wishart(1.0, torch.eye(3)),
        lambda: d.ExpTransform(cache_size=2),
        lambda: Custom().expand((2,)),
    ]
    return [outcome(action) for action in actions]


def edges(torch):
    d, ends, inf = package(torch), torch.tensor([0.0, 1.0]), float("inf")
    masked = d.Categorical(logits=torch.tensor([0.0, -inf, 1.0]))
    return [
        [d.Bernoulli(ends).log_prob(ends), d.Binomial(3, ends).log_prob(3 * ends), d.Poisson(ends).log_prob(ends)],
        [d.Geometric(1.0).log_prob(ends), d.Gamma(1.0, 2.0).log_prob(ends), d.Beta(1.0, 2.0).log_prob(ends)],
        [masked.entropy(), d.kl_divergence(masked, masked), d.kl_divergence(d.Categorical(torch.ones(3)), masked)],
        [d.Multinomial(2, logits=masked.logits).log_prob(torch.tensor([1.0, 0.0, 1.0])), d.Beta(0.5, 0.7).mode],
        [d.kl_divergence(d.Bernoulli(ends), d.Bernoulli(ends.flip(0))), d.Uniform(0, 1).log_prob(ends)],
        [d.ExponentialFamily.entropy(d.Gamma(2.0, 3.0)), d.utils.vec_to_tril_matrix(torch.arange(8.0), 1)],
    ]


def signatures(torch):
    d = package(torch)
    found = {name: getattr(d, name) for name in d.__all__}
    return {
        name: [(p.name, repr(p.default)) for p in inspect.signature(value).parameters.values()]
        for name, value in found.items()
    }


bind = functools.partial
SCENARIOS = {scenario.__name__: scenario for scenario in (constraints, refusals, edges, signatures)}
SCENARIOS |= {f"transform {label}": bind(transform, label) for label in TRANSFORMS}
SCENARIOS |= {f"divergence {label}": bind(divergences, label) for label in KL_FAMILIES}
for label in [*ARGUMENTS, *COMBINED]:
    SCENARIOS[f"behaviour {label}"] = bind(behaviour, label)
    SCENARIOS[f"expansion {label}"] = bind(expansion, label)
    SCENARIOS[f"gradients {label}"] = bind(gradients, label)
