"""The steps of a fit, from a sample to a blend of members."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..data.columns import Columns
from ..hazard.grid import Grid
from ..hazard.target import Target
from ..model.labels import LabTransISF
from ..net.marginal import marginal_hazard
from .additive.contrasts import record_shrinkage
from .additive.fitting import AdditiveFit, fit_additive
from .additive.terms import OF_VALUES, Family
from .blend import Blend
from .dependence import DesignEffects, design_effects
from .features import Features
from .likelihood import Observed, Rows
from .nets.batches import Dealer
from .nets.plan import Budget, Plan
from .nets.training import new_nets, train
from .progress import Progress
from .sample import Sample
from .stacking import nets_share
from .time_axis import TimeAxis
from .views import View, choose_view

DRAWS = 64
ADDITIVE_WORK = 0.4  # Of the progress bar.


class Fit(NamedTuple):
    blend: Blend
    subjects: float  # The independent ones that the rows are worth.
    held_out_gain: float  # In log-likelihood, for each of those, over having no covariates.


def fit_blend(
    sample: Sample,
    columns: Columns,
    budget: Budget,
    device: torch.device,
    rng: np.random.Generator,
    progress: Progress,
) -> Fit:
    generator = torch.Generator().manual_seed(int(rng.integers(2**63)))
    additive_progress, nets_progress = progress.split(ADDITIVE_WORK)

    grid, target, causes = _on_a_grid(sample)
    time = TimeAxis.lay(marginal_hazard(target, grid, causes), grid)
    observed, residuals = Observed.with_residuals(target.to(torch.float32), time.marginal)

    x = torch.from_numpy(sample.x)
    effects = design_effects(sample, x[:, : len(columns.layout.linear)], residuals.sum(1))
    observed = observed.weighted(1 / effects.overall)
    target = observed.target
    view = choose_view(x, columns, target, residuals, sample.fold, generator)
    rows = Rows(view.map(x), observed, sample.fold)
    plan = Plan.make(rows, budget)

    additive = fit_additive(rows, view, time, generator, additive_progress)
    modes = [additive.without(fold) for fold in range(plan.members)]
    offsets = [additive.design.steady_part(mode * additive.of_categories) for mode in modes]

    nets = new_nets(rows, view, time, plan.members, generator).to(device)
    inputs = nets.prepare(Features(*(part.to(device) for part in rows.features)))
    dealer = Dealer(inputs, observed.to(device), rows.fold, torch.stack(offsets).to(device), rng)
    held_out = dealer.hold_out()
    nets = train(nets, dealer, held_out, plan, nets_progress)

    by_nets = held_out.batch.log_ratios(nets)
    pairs = zip(held_out.rows, modes, strict=True)
    by_additive = torch.stack([additive.design.take(own).log_ratios(mode) for own, mode in pairs])
    by_additive = by_additive.to(device)

    def score(share: float) -> float:
        return float(held_out.scores(by_additive.lerp(by_nets, share)).sum())

    share = nets_share(score, target.event_weight / causes)
    blend = Blend(
        cuts=grid.cuts.tolist(),
        marginal=time.marginal,
        features=view.map,
        basis=additive.basis,
        mode=additive.solution.mode,
        deviations=additive.deviations(DRAWS, generator) * _widening(additive, view, effects),
        details=additive.details(DRAWS, generator),
        of_categories=additive.of_categories,
        nets=nets.cpu(),
        weights=torch.tensor([1 - share] + [share / plan.members] * plan.members),
        has_all_products=additive.has_all_products,
    )
    blend.shrinkage = record_shrinkage(additive, blend)
    subjects = float(target.row_weights.sum())
    return Fit(blend.to(device), subjects, score(share) / max(float(held_out.weights.sum()), 1))


def _widening(additive: AdditiveFit, view: View, effects: DesignEffects) -> Tensor:
    """For each coefficient's draws, where groups say less of it than of the average one."""
    family, group = additive.terms
    excess = effects.excess.numpy()
    by_column = np.ones(max(view.columns, group.max() + 1))
    np.maximum.at(by_column, view.value_columns, excess[1:][view.map.kept.numpy()])
    own = np.isin(family, OF_VALUES)
    variances = np.select([own, family == Family.BASELINE], [by_column[group], excess[0]], 1)
    return torch.from_numpy(variances).sqrt()


def _on_a_grid(sample: Sample) -> tuple[Grid, Target, int]:
    labels = LabTransISF()
    parts = *labels.fit_transform(sample.y)[:2], sample.weights
    return Grid(np.asarray(labels.cuts)), Target(*map(torch.tensor, parts)), labels.causes
