"""Read template texts, and resolve their names against a rule file and, if necessary, its source data."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import pyarrow as pa

from rulerank.commands.filter_by_templates.templates import Template, parse_template
from rulerank.declaration.options import FilePath
from rulerank.errors import InputError
from rulerank.inputs.rules import SourceRows
from rulerank.knowledge.model import EntryError, Knowledge, locate_errors
from rulerank.knowledge.vocabulary import UnknownNameError, Vocabulary
from rulerank.model.taxonomy import Taxonomy
from rulerank.rulefile.columns import decode_item_lists
lazy from rulerank.ingest.side_tables import read_taxonomy
lazy from rulerank.inputs.knowledge_file import KnowledgeInput, open_knowledge, read_text


class TemplateText(NamedTuple):
    location: str  # for error messages
    text: str


def read_template_texts(
    option: str, values: str | Sequence[str], path: FilePath | None
) -> list[TemplateText]:
    """Return the `values` of the flag `option`, then the lines of `path` that are not blank or comments."""
    texts = [
        TemplateText(f"{option} {text!r}", text) for text in ([values] if isinstance(values, str) else values)
    ]
    if path is not None:
        for line_number, line in enumerate(map(str.strip, read_text(path).split("\n")), 1):
            if line and not line.startswith("#"):
                texts.append(TemplateText(f"{path}, line {line_number}", line))
    return texts


class TemplateLoader:
    """Parses templates. Notes on how an ambiguous one was interpreted are appended to `notes`."""

    def __init__(
        self, source: SourceRows, taxonomy: FilePath | None, knowledge: KnowledgeInput | None
    ) -> None:
        self._source, self._file = source, source.file
        self.notes = list(source.notes)
        self._is_source_unreadable = False
        self._vocabulary = self._build_vocabulary(taxonomy, knowledge)

    def load_template(self, template_text: TemplateText) -> Template:
        with locate_errors(template_text.location):
            try:
                template = parse_template(template_text.text, self._vocabulary, self.notes)
            except (UnknownNameError, EntryError) as error:
                if not self._is_source_unreadable:
                    raise
                raise InputError(
                    f"{error} The source could not be read; if the name is in the data but in no rule, pass --data."
                ) from None
            if len(template.sides) > len(self._file.sides):
                raise InputError("The file holds itemsets. Omit =>, or quote a name that contains it.")
            return template

    def _iterate_name_batches(self) -> Iterator[Iterable[str]]:
        """Yield item names in order of cost: the first row group, the other row groups, the source data."""
        file = self._file
        yield [*file.source.spellings, *_list_item_names(file.parts[0](file.sides))]
        yield from replace(file, parts=file.parts[1:]).map(_list_item_names, file.sides)
        try:
            yield self._source.dataset.transactions.names
        except InputError:
            self._is_source_unreadable = True

    def _build_vocabulary(
        self, taxonomy_path: FilePath | None, knowledge_input: KnowledgeInput | None
    ) -> Vocabulary:
        file, record = self._file, self._file.source
        is_case_sensitive = record.is_case_sensitive
        knowledge = Knowledge() if knowledge_input is None else open_knowledge(knowledge_input)
        taxonomies = [Taxonomy(record.taxonomy, case_sensitive=is_case_sensitive)] if record.taxonomy else []
        if taxonomy_path is not None:
            taxonomies.append(read_taxonomy(taxonomy_path, case_sensitive=is_case_sensitive))
        items: list[str] = []
        if taxonomies or record.bins:
            items = sorted({*chain(record.spellings, *file.map(_list_item_names, file.sides))})
        classes = [name for taxonomy in taxonomies for name in taxonomy.classes]
        ancestors = [taxonomy.expand([*items, *classes]) for taxonomy in taxonomies]
        vocabulary = Vocabulary(
            self._iterate_name_batches(),
            record.map_columns(items),
            record.left_out,
            ancestors,
            knowledge,
            is_case_sensitive,
        )
        if (
            taxonomy_path is not None
            and len(file)
            and not vocabulary.has_match(lambda item: bool(taxonomies[-1].find_ancestors(item)))
        ):
            raise InputError(
                f"{taxonomy_path} lists none of the items, such as {vocabulary.list_loaded_items()[:3]}. "
                "Its first column must hold the items, and the next ones their classes."
            )
        return vocabulary


def _list_item_names(table: pa.Table) -> list[str]:
    return [name for column in table.columns for name in decode_item_lists(column)[1].to_pylist()]
