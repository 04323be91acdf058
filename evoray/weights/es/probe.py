"""One step's forward passes: each row goes through the model twice, with a perturbation of its own and its mirror."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from numpy.random import Generator
from torch import Tensor, nn

from evoray.weights.es.sites import Site


class Probe:
    """Of its passes, the first half has the perturbations, and the second half the same rows with their mirrors."""

    noise: Tensor
    """A standard normal vector for each row."""
    sigma: float

    def __init__(
        self, sites: Sequence[Site], site: Site, rows: int, limits: tuple[float, float], rng: Generator
    ) -> None:
        """It perturbs one `site`. Sigma is the lower of two `limits`: a size, and a share of that site's outputs."""
        self.site, self.rows, self.limits, self.rng = site, rows, limits, rng
        self.sizes = dict[Site, float]()
        """The root mean square of each site's outputs."""
        self._sites, self._sums, self._tokens = sites, dict[Site, Tensor](), dict[Site, Tensor]()

    @contextmanager
    def watching(self, passes: Tensor, mask: Tensor | None = None) -> Iterator[None]:
        """Perturb a batch whose rows are these `passes`, and note each site's inputs where `mask` has tokens."""
        with ExitStack() as hooks:
            for site in self._sites:
                hooks.enter_context(site.module.register_forward_hook(partial(self._hook, site, passes, mask)))
            yield

    def inputs(self, site: Site) -> Tensor:
        """Each row's mean input to a site, over its tokens and both of its passes."""
        return self._sums[site] * (1 / self._tokens[site][:, None])

    def _hook(
        self, site: Site, passes: Tensor, mask: Tensor | None, _: nn.Module, given: tuple[Tensor], output: Tensor
    ) -> Tensor:
        by_row, passes = output.reshape(len(passes), -1, output.shape[-1]), passes.to(output.device)
        is_whole = mask is None or output.ndim == 2
        real = torch.ones_like(by_row[..., 0], dtype=torch.bool) if is_whole else mask.to(output.device)  # type: ignore[union-attr]
        rows = passes % self.rows
        owners = rows[:, None].expand_as(real)[real]
        inputs = given[0].reshape(*real.shape, *given[0].shape[output.ndim - 1 :])[real]
        with torch.autocast(output.device.type, enabled=False):
            summed, tokens = site.summed(inputs, owners, self.rows), owners.bincount(minlength=self.rows)
        self._sums[site] = self._sums[site] + summed if site in self._sums else summed
        self._tokens[site] = self._tokens.get(site, 0) + tokens
        if site not in self.sizes:
            self.sizes[site] = float(by_row[real].float().square().mean(dim=1).mean().sqrt()) or 1.0
            if site is self.site:
                self.noise = torch.from_numpy(self.rng.standard_normal((self.rows, output.shape[-1]), "f"))
                self.noise = self.noise.to(output.device)
                self.sigma = min(self.limits[0], self.limits[1] * self.sizes[site])
        if site is not self.site:
            return output
        signed = torch.where(passes < self.rows, self.sigma, -self.sigma)[:, None] * self.noise[rows]
        return (by_row + signed[:, None]).to(output.dtype).view_as(output)
