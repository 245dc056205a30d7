"""What each network costs, measured once for a storage, and the limits on that."""

import logging
from contextlib import suppress

from facetasks.catalog import make_network
from facetasks.config import LimitSettings, Recipe, flatten, network_of
from facetasks.data.store import Manifest
from facetasks.data.threads import cpu_name
from facetasks.errors import Damaged, UserError
from facetasks.models.pretrained import own_code_of
from facetasks.results.fits import FitStore
from facetasks.results.records import NetworkCost
from facetasks.results.snapshot import Row
from facetasks.search.space.space import Configuration
from facetasks.task import Task
from facetasks.versioning import digest

log = logging.getLogger(__name__)


class Costs:
    """Finds a network's cost in the storage, or measures it. That loads torch, so without a limit workers do it."""

    def __init__(self, task: Task, data: Manifest, fits: FitStore, limit: LimitSettings | None = None) -> None:
        self._task, self._data, self._fits = task, data, fits
        self.limits = limit.given() if limit else {}
        self.is_read_only = False
        self.over_limit: dict[str, Row] = {}  # the first configuration of each network that was kept out
        self._known: dict[str, NetworkCost] = {}

    def of(self, recipe: Recipe) -> NetworkCost | None:
        """None if the network cannot be built or run."""
        try:
            return self._cost(recipe)
        except Exception as error:  # it may be a user's own
            if self.limits:
                log.warning("A network's cost cannot be measured. %s: %s", type(error).__name__, error)
            return None

    def admits(self, configuration: Configuration) -> bool:
        """Under a limit, only one that is known to be within it."""
        if not self.limits:
            return True
        key = self._key(configuration.recipe)
        cost = None if key in self.over_limit else self.of(configuration.recipe)
        if cost and all(getattr(cost, name) <= most for name, most in self.limits.items()):
            return True
        self.over_limit.setdefault(key, configuration.row().replace(cost=cost))
        return False

    def refusal(self) -> UserError:
        """For a space that has nothing within the limits."""
        costs = [row.cost for row in self.over_limit.values() if row.cost]
        limits = (
            f"limit.{name}={most:g}, and the least is {min(getattr(cost, name) for cost in costs):.3g}"
            for name, most in self.limits.items()
        )
        return UserError(
            f"No configuration is within the limits: {'; '.join(limits) if costs else 'none could be measured'}."
        )

    def _key(self, recipe: Recipe) -> str:
        return digest(network_of(flatten(recipe) | recipe.aliases()), self._data.label_shape, own_code_of(recipe))

    def _cost(self, recipe: Recipe) -> NetworkCost:
        if cost := self._known.get(key := self._key(recipe)):
            return cost
        with suppress(Damaged):
            cost = NetworkCost.read(self._fits.cost(key))
        if cost is None or ("latency_ms" in self.limits and cost.cpu != cpu_name()):
            cost = self._measure(recipe)
            if not self.is_read_only:
                cost.write(self._fits.cost(key))
        self._known[key] = cost
        return cost

    def _measure(self, recipe: Recipe) -> NetworkCost:
        from facetasks.models.cost import measure

        network = make_network(self._task, recipe, self._data, None)
        figures = measure(network, recipe.model.image_size, recipe.model.flip_test)
        return NetworkCost(**figures, cpu=cpu_name())
