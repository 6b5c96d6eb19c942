"""The thresholds for a common rule and its exception."""

import math
from dataclasses import dataclass
from typing import Any

from rulerank.search.threshold import compute_min_count

DEFAULT_MIN_CONFIDENCE = 0.6
_DEFAULT_BASKET_MIN_CONFIDENCE = 1 / 3
_MAJORITY = math.nextafter(0.5, 1)
_SUZUKI_DEFAULTS: dict[str, Any] = {
    "max_length": 5,
    "min_confidence": 0.7,
    "min_exception_confidence": 0.7,
    "max_reference_confidence": 0.5,
}


@dataclass(frozen=True)
class Criteria:
    is_suzuki: bool = False
    min_coverage: float = 0.05
    min_confidence: float | None = None
    min_exception_coverage: float | None = None
    min_exception_confidence: float = _MAJORITY
    max_reference_confidence: float = 1
    alpha: float = 0.05
    max_length: int = 4

    @classmethod
    def from_options(cls, options: dict[str, Any]) -> Criteria:
        """Return the thresholds of options["method"], overridden by the options that are not None."""
        is_suzuki = options["method"] == "suzuki"
        overrides = {name: options[name] for name in cls.__annotations__ if options.get(name) is not None}
        return cls(is_suzuki, **(_SUZUKI_DEFAULTS | overrides if is_suzuki else overrides))

    def get_min_confidence(self, is_basket_item: bool) -> float:
        """For a common rule. The default is lower for a basket item, which few rules predict reliably."""
        return self.min_confidence or (
            _DEFAULT_BASKET_MIN_CONFIDENCE if is_basket_item else DEFAULT_MIN_CONFIDENCE
        )

    def get_min_common_count(self, total: int) -> int:
        return max(compute_min_count(self.min_coverage, total), self.get_min_exception_count(total))

    def get_min_exception_count(self, total: int) -> int:
        if self.min_exception_coverage is None:
            return max(compute_min_count(0.005, total), 10)
        return compute_min_count(self.min_exception_coverage, total)

    def get_min_item_count(self, total: int) -> int:
        """A less frequent item can be neither an outcome nor a condition."""
        min_confidence = min(self.get_min_confidence(True), self.min_exception_confidence)
        return max(math.floor(min_confidence * self.get_min_exception_count(total)), 1)

    @property
    def max_antecedent_length(self) -> int:
        """Maximum conditions of a common rule. Suzuki's fifth item is reserved for the extra conditions."""
        return self.max_length - (3 if self.is_suzuki and self.max_length > 4 else 2)

    @property
    def max_length_for_two_extras(self) -> int:
        """Common rules with up to this many conditions may get two extra conditions."""
        return self.max_length - 3 if self.is_suzuki else 0
