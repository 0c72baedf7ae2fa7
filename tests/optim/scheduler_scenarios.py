"""Twenty epochs of each schedule, with a save and a resume half way, and weight averaging."""

import copy
import functools
import importlib
import inspect

from tests.recordings import outcome

EPOCHS = 20
METRICS = [5, 4, 4, 4.1, 4, 3.9999, 3, 3, 3, 3, 3, 3, 2, 2.5, 2, 2, 2, 2, 2, 2]
SCHEDULES = {
    "Lambda": lambda s, o: s.LambdaLR(o, [lambda e: e / 4, lambda e: 0.9**e]),
    "Multiplicative": lambda s, o: s.MultiplicativeLR(o, lambda e: 0.9),
    "Step": lambda s, o: s.StepLR(o, 3, 0.5),
    "MultiStep": lambda s, o: s.MultiStepLR(o, [0, 4, 4, 13]),
    "Constant": lambda s, o: s.ConstantLR(o, 0.25, 12),
    "Linear": lambda s, o: s.LinearLR(o, 0.2, 0.9, 14),
    "Exponential": lambda s, o: s.ExponentialLR(o, 0.8),
    "Polynomial": lambda s, o: s.PolynomialLR(o, 15, 2.0),
    "Cosine": lambda s, o: s.CosineAnnealingLR(o, 7, 0.001),
    "WarmRestarts": lambda s, o: s.CosineAnnealingWarmRestarts(o, 3, 2, 0.001),
    "Cyclic": lambda s, o: s.CyclicLR(o, [0.01, 0.02], 0.1, 3, 4),
    "Cyclic halving": lambda s, o: s.CyclicLR(o, 0.01, 0.1, 3, mode="triangular2", cycle_momentum=False),
    "Cyclic exp_range": lambda s, o: s.CyclicLR(o, 0.01, 0.1, 4, mode="exp_range", gamma=0.9),
    "Cyclic custom": lambda s, o: s.CyclicLR(o, 0.01, 0.1, 4, scale_fn=lambda x: 1 / (1 + x), scale_mode="iterations"),
    "OneCycle": lambda s, o: s.OneCycleLR(o, [0.1, 1.0], total_steps=21),
    "OneCycle three phases": lambda s, o: s.OneCycleLR(
        o, 0.1, epochs=3, steps_per_epoch=7, anneal_strategy="linear", three_phase=True
    ),
    "Sequential": lambda s, o: s.SequentialLR(
        o, [s.LinearLR(o, 0.1, 1, 4), s.CosineAnnealingLR(o, 8), s.ExponentialLR(o, 0.5)], [4, 11]
    ),
    "Chained": lambda s, o: s.ChainedScheduler([s.ConstantLR(o, 0.5, 4), s.ExponentialLR(o, 0.9)]),
    "Plateau": lambda s, o: s.ReduceLROnPlateau(o, patience=1, cooldown=1, min_lr=[1e-3, 0]),
    "Plateau max": lambda s, o: s.ReduceLROnPlateau(o, "max", 0.5, 2, 0.1, "abs"),
    "SWA": lambda s, o: averaging(s).SWALR(o, [0.01, 0.7], 13),
    "SWA linear": lambda s, o: averaging(s).SWALR(o, 0.01, 5, "linear"),
    "SWA at once": lambda s, o: averaging(s).SWALR(o, 0.01, 0),
}


def averaging(module):
    return importlib.import_module(module.__name__.partition(".")[0] + ".optim.swa_utils")


def optimizer_for(torch, name="SGD", number=float):
    groups = [{"params": [torch.zeros(1)], "lr": number(lr)} for lr in (0.1, 0.5)]
    return getattr(torch.optim, name)(groups, **({"momentum": 0.9} if name == "SGD" else {}))


def schedule(make, torch, **options):
    def start():
        optimizer = optimizer_for(torch, **options)
        return optimizer, make(torch.optim.lr_scheduler, optimizer)

    (optimizer, scheduler), path = start(), []
    for epoch in range(EPOCHS):
        if epoch == EPOCHS // 2:
            saved = copy.deepcopy((optimizer.state_dict(), scheduler.state_dict()))
            optimizer, scheduler = start()
            optimizer.load_state_dict(saved[0])
            scheduler.load_state_dict(saved[1])
        group = optimizer.param_groups[1]
        path.append([*scheduler.get_last_lr(), group.get("momentum") or group["betas"][0]])
        optimizer.step()
        scheduler.step(*[METRICS[epoch]] * hasattr(scheduler, "patience"))
    return path, scheduler.state_dict(), optimizer.state_dict()["param_groups"]


def by_epoch(make, epochs, torch):
    scheduler = make(torch.optim.lr_scheduler, optimizer_for(torch))
    return [scheduler.step(epoch) or scheduler.get_last_lr() for epoch in epochs]


def resumed_by_last_epoch(torch):
    s, found = torch.optim.lr_scheduler, []
    for cls, args in [(s.StepLR, [2]), (s.ExponentialLR, [0.5]), (s.CosineAnnealingLR, [9]), (s.LinearLR, [])]:
        optimizer = optimizer_for(torch)
        found.append(outcome(cls, optimizer, *args, last_epoch=3))
        for group in optimizer.param_groups:
            group["initial_lr"] = 1.0
        scheduler = cls(optimizer, *args, last_epoch=3)
        found.append([scheduler.get_last_lr(), scheduler.step() or scheduler.get_last_lr()])
    return found


def signatures(torch):
    return {
        name: [(p.name, repr(p.default)) for p in inspect.signature(getattr(module, name)).parameters.values()]
        for module in (torch.optim.lr_scheduler, averaging(torch))
        for name in module.__all__
    }


def averaged(options, torch):
    swa = averaging(torch)
    model = torch.nn.BatchNorm1d(2)
    average = swa.AveragedModel(model, **options(swa))
    for step in range(5):
        for tensor in model.state_dict().values():
            tensor.add_(3 * step + 1)
        average.update_parameters(model)
    return average.state_dict()


def batch_norm_update(torch):
    model = torch.nn.BatchNorm1d(2).eval()
    averaging(torch).update_bn([(torch.arange(6.0).view(3, 2) * n, None) for n in (1, 2, 5)], model)
    return model.state_dict(), model.momentum, model.training


bind = functools.partial
SCENARIOS = {name: bind(schedule, make) for name, make in SCHEDULES.items()}
SCENARIOS |= {f"{name} on Adam": bind(schedule, SCHEDULES[name], name="Adam") for name in ("Cyclic", "OneCycle")}
for name in ("Step", "Cosine", "Lambda", "Plateau"):
    SCENARIOS[f"{name} on tensors"] = lambda torch, name=name: schedule(SCHEDULES[name], torch, number=torch.tensor)
for name in ("Step", "MultiStep", "Constant", "Linear", "Exponential", "Polynomial", "Cosine", "WarmRestarts"):
    SCENARIOS[f"{name} by epoch"] = bind(by_epoch, SCHEDULES[name], [5, 2, 17, 9.5 if name == "WarmRestarts" else 9])
SCENARIOS |= {
    "resumed by last_epoch": resumed_by_last_epoch,
    "signatures": signatures,
    "mean": bind(averaged, lambda swa: {}),
    "mean of buffers": bind(averaged, lambda swa: {"use_buffers": True}),
    "mean by avg_fn": bind(averaged, lambda swa: {"avg_fn": swa.get_swa_avg_fn()}),
    "moving average": bind(averaged, lambda swa: {"multi_avg_fn": swa.get_ema_multi_avg_fn(0.75), "use_buffers": True}),
    "moving average by avg_fn": bind(averaged, lambda swa: {"avg_fn": swa.get_ema_avg_fn(0.75)}),
    "update_bn": batch_norm_update,
}
