"""What column names commonly mean."""

import re
from functools import lru_cache

_KEY = "id|uuid|guid|key|no|nr|num|number|index|idx|tid"
_TRANSACTION = (
    "order|invoice|receipt|ticket|basket|cart|transaction|trans|txn|bill|sale|session|visit|bon|"
    "customer|user|member|account|patient|respondent|response"
)
_PERSON = "customer|cust|client|shopper|household|hshd|hh|patient|user|member|participant|visitor"
_ENTITY = f"{_PERSON}|subject|subj|device|person|account|loyalty card"
_ITEM = "item|product|article|artikel|sku|good|basket|tag|dish"
_QUANTITY = "quantity|qty|units|menge|anzahl|quantité|quantite|quantità|quantidade|cantidad|aantal"
_SALE = "item|line|net|order|ordered|product|purchase|purchased|sale|sales|sold|bought|total"


def _matches(pattern: str, name: str) -> bool:
    return bool(re.fullmatch(pattern, _split_words(name)))


@lru_cache(64)
def _split_words(name: str) -> str:
    """`InvoiceNo` and `invoice_no.` both become `invoice no`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def get_words(name: str) -> set[str]:
    return set(_split_words(name).split())


def is_key_name(name: str) -> bool:
    prefixes = f"{_TRANSACTION}|row|record|serial|s|sl|sr|phone"
    return _matches(rf"(.* )?(id|uuid|guid)|id .*|({prefixes})? ?({_KEY})|unnamed 0|row ?names?|phone|", name)


def is_row_name(name: str) -> bool:
    """Whether unique integers under this name number the rows."""
    return _matches(
        rf"(row|record|entry|case|obs|observation|subject|participant|person|serial) ?({_KEY})?", name
    )


def is_counter_name(name: str) -> bool:
    """Whether 1, 2, 3, ... under this name number the rows."""
    return _matches(r"line|sample|seq|x|n|i|.*(id|no|nr|num|number|index)", name)


def is_transaction_name(name: str) -> bool:
    return _matches(rf"({_TRANSACTION}) ?({_KEY}|code|ref)?", name)


def is_id_name(name: str) -> bool:
    return is_key_name(name) or is_transaction_name(name)


def is_person_name(name: str) -> bool:
    return _matches(rf"({_PERSON})( ?name)?", name)


def is_entity_key_name(name: str) -> bool:
    return _matches(rf"(.* )?({_ENTITY})( unique)? ?(id|uuid|guid|key)|id ({_ENTITY})|usubjid", name)


def is_entity_name(name: str) -> bool:
    """Whether the column may identify a customer, patient or device."""
    is_bare = _matches(rf"({_ENTITY}) ?(no|nr|nbr|num|number|code|ref)?", name)
    return is_bare or is_person_name(name) or is_entity_key_name(name)


def get_time_unit(name: str) -> str:
    """The unit in the name of a numeric time column, such as `day` in `day_number`; empty if there is none."""
    match = re.search(r"\b(second|minute|hour|day|week)s?\b(?! of)", _split_words(name))
    return match[1] if match else ""


def is_clock_field_name(name: str) -> bool:
    return _matches(r"minute|second", name)


def is_item_name(name: str) -> bool:
    suffixes = " ?s| ?name| ?description| list| ?id| code"
    return _matches(rf"(.* )?({_ITEM})({suffixes})?|description|stock code", name)


def is_list_name(name: str) -> bool:
    return _matches(rf"(.* )?(({_ITEM})( ?s| list| ids| names)|basket|cart|purchases)", name)


def is_slot_name(name: str) -> bool:
    """Whether the name is like `Item 3`, a position in a padded basket."""
    return _matches(rf"({_ITEM}|col|column|field|unnamed|v) ?\d+", name)


def is_code_name(name: str) -> bool:
    return is_key_name(name) or _matches(r"(.* )?(zip|zipcode|postcode|code|sku)", name)


def is_version_name(name: str) -> bool:
    return _matches(r"(.* )?(version|ver|release|section|chapter|clause)", name)


def is_region_name(name: str) -> bool:
    return _matches(r"(.* )?(region|country|continent|market|territory|zone|area|geo|iso)( .*)?", name)


def is_measure_name(name: str) -> bool:
    measures = "age|amount|bill|count|income|price|sale|score|size|total|value|weight|year|x|y"
    return _matches(rf"(.* )?({measures})( .*)?", name)


def is_total_name(name: str) -> bool:
    return _matches(r"(grand |row )?totals?|sum|summe|gesamt(ergebnis)?|all", name)


def is_frequency_name(name: str) -> bool:
    return _matches(r"freq|frequency|counts?|n|cases", name)


def is_quantity_name(name: str) -> bool:
    """Whether the column is the quantity bought, unlike `units in stock` or `qty returned`."""
    return _matches(rf"(({_SALE}) ?)?({_QUANTITY})( ?({_SALE}))?", name)
