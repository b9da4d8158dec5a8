"""The steps of a fit, from a sample to a blend of members."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..data.columns import Columns
from ..hazard.grid import Grid
from ..hazard.stages import Stages
from ..hazard.target import Target
from ..model.labels import LabTransISF
from ..net.blend import Blend
from ..net.marginal import marginal_hazard
from .additive.fitting import AdditiveFit, fit_additive
from .additive.shrinkage import record_shrinkage
from .additive.terms import OF_VALUES, Family
from .dependence import DesignEffects, design_effects
from .nets.batches import Dealer
from .nets.plan import Budget, Plan
from .nets.training import new_nets, train
from .progress import Progress
from .rows import Rows, residuals
from .sample import Sample
from .stacking import nets_share
from .views import View, choose_view

STAGES = 4, 16  # Between these, the cube root of the events.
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
    marginal = marginal_hazard(target, grid, causes).rates
    stages = Stages.lay(target, marginal, int(np.clip(target.event_weight ** (1 / 3), *STAGES)))
    target = stages.locate(target)

    x = torch.from_numpy(sample.x)
    surprises = residuals(stages.rates, target)
    effects = design_effects(sample, x[:, : len(columns.layout.linear)], surprises.sum(1))
    target = replace(target, weights=target.row_weights / effects.overall)
    view = choose_view(x, columns, target, surprises, generator)
    rows = Rows(view.map(x), target, stages.rates, sample.fold)
    plan = Plan.make(rows, budget)

    additive = fit_additive(rows, view, generator, additive_progress)
    modes = [additive.without(fold) for fold in range(plan.members)]
    offsets = [additive.design.steady_part(mode * additive.of_categories) for mode in modes]

    dealer = Dealer(rows.to(device), torch.stack(offsets).to(device), rng)
    held_out = dealer.hold_out()
    nets = new_nets(rows, view, plan.members, generator).to(device)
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
        marginal=torch.from_numpy(marginal),
        spread=torch.from_numpy(stages.spread),
        features=view.map,
        basis=additive.basis,
        mode=additive.solution.mode,
        deviations=additive.deviations(DRAWS, generator) * _widening(additive, view, effects),
        details=additive.details(DRAWS, generator),
        of_categories=additive.of_categories,
        nets=nets.cpu(),
        weights=torch.tensor([1 - share] + [share / plan.members] * plan.members),
    )
    blend.shrinkage = record_shrinkage(additive, blend)
    subjects = float(target.row_weights.sum())
    return Fit(blend.to(device), subjects, score(share) / max(float(held_out.weights.sum()), 1))


def _widening(additive: AdditiveFit, view: View, effects: DesignEffects) -> Tensor:
    """For each coefficient's draws, where groups say less of it than of the average one."""
    family, column = additive.terms
    excess = effects.excess.numpy()
    by_column = np.ones(max(view.columns, column.max() + 1))
    np.maximum.at(by_column, view.value_columns, excess[1:][view.map.kept.numpy()])
    own = np.isin(family, OF_VALUES)
    variances = np.select([own, family == Family.BASELINE], [by_column[column], excess[0]], 1)
    return torch.from_numpy(variances).sqrt()


def _on_a_grid(sample: Sample) -> tuple[Grid, Target, int]:
    labels = LabTransISF()
    parts = *labels.fit_transform(sample.y)[:2], sample.weights
    return Grid(np.asarray(labels.cuts)), Target(*map(torch.tensor, parts)), labels.causes
