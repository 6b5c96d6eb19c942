"""Give items their labels and their classes."""

from copy import replace
from typing import Literal

from rulerank.diagnostics import Diagnostic, ItemsUnlisted
from rulerank.errors import InputError, UsageError
from rulerank.ingest.request import ReadRequest
from rulerank.model.items import fold_name
from rulerank.model.ragged import RaggedArray
from rulerank.model.transactions import Transactions
lazy from rulerank.ingest.side_tables import PathLike, read_labels, read_taxonomy
lazy from rulerank.model.taxonomy import Taxonomy


class Annotations:
    """From the side files if they are given, and otherwise from the earlier reading."""

    def __init__(
        self, items: list[str], request: ReadRequest, taxonomy_path: PathLike | None, is_table: bool
    ) -> None:
        options, earlier = request.options, request.earlier
        self._is_case_sensitive = options.get("case_sensitive", False)
        self.labels, self.taxonomy = earlier.labels, earlier.taxonomy
        self.diagnostics: list[Diagnostic] = []
        if labels_path := options.get("labels"):
            if is_table:
                raise UsageError(
                    f"--labels names the items of baskets, and {request.label} was read as a table. "
                    "Drop --labels, or give another --layout."
                )
            self.labels = read_labels(labels_path, items, options)
            self._report_unlisted("label", sum(item not in self.labels for item in items))
        self.names = [self.labels.get(item, item) for item in items] if self.labels else items
        self._ancestors: dict[str, list[str]] = {}
        if taxonomy_path is not None or self.taxonomy:
            taxonomy = Taxonomy(self.taxonomy, case_sensitive=self._is_case_sensitive)
            if taxonomy_path is not None:
                taxonomy = read_taxonomy(taxonomy_path, case_sensitive=self._is_case_sensitive)
            # A taxonomy may list codes or labels, and a rule file keeps the labels of only its frequent items.
            taxonomy = taxonomy.rename_items(self.labels).rename_items(
                {name: code for code, name in self.labels.items()}
            )
            self.taxonomy = {key: list(classes) for key, classes in taxonomy.parents.items()}
            self._find_ancestors(taxonomy)
            if taxonomy_path is not None and not self._ancestors:
                raise InputError(
                    f"{taxonomy_path} lists none of the items of {request.label}, such as {self.names[:3]}. "
                    "Its first column must hold the items, and the next ones their classes."
                )
            self._report_unlisted("class", sum(name not in self._ancestors for name in self.names))

    def apply(self, transactions: Transactions) -> Transactions:
        if not (self.labels or self._ancestors):
            return transactions
        names = sorted({*self.names, *(name for classes in self._ancestors.values() for name in classes)})
        expanded = transactions.expand_items(
            self.get_families({name: code for code, name in enumerate(names)}), names
        )
        return replace(
            expanded, ancestors={name: self._ancestors[name] for name in names if name in self._ancestors}
        )

    def get_families(self, codes: dict[str, int]) -> RaggedArray:
        """For each item that was read, the `codes` of its name and of its classes."""
        return RaggedArray.from_lists(
            [codes[n] for n in (name, *self._ancestors.get(name, ()))] for name in self.names
        )

    def _find_ancestors(self, taxonomy: Taxonomy) -> None:
        """A class that is also an item of the data takes that item's spelling."""
        normalize = str if self._is_case_sensitive else fold_name
        spellings = {normalize(name): name for name in self.names}
        pending, seen = list(self.names), set(self.names)
        for name in pending:  # the list grows
            classes = (
                spellings.get(normalize(matches), matches) for matches in taxonomy.find_ancestors(name)
            )
            if classes_of_name := [matches for matches in classes if matches != name]:
                self._ancestors[name] = classes_of_name
                pending += sorted({*classes_of_name} - seen)
                seen.update(classes_of_name)

    def _report_unlisted(self, kind: Literal["class", "label"], item_count: int) -> None:
        self.diagnostics += [ItemsUnlisted(kind, item_count)] if item_count else []
