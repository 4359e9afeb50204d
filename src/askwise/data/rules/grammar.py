"""The grammar of a rule. It is built for each table, since a column's name may hold spaces, brackets and signs."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial, reduce
from typing import Any

import numpy as np
import polars as pl
import pyparsing as pp

from askwise.core.errors import InputError
from askwise.data.rules.arithmetic import Cell, Number, Term
from askwise.data.rules.comparisons import Quantity, absolute, calculation, chain, joined, read_day, signed
from askwise.data.rules.logic import Not, Same, Test
from askwise.data.rules.vocabulary import QUOTED, UnknownValueError, Vocabulary
from askwise.io.headers import find_column, loose
from askwise.io.numerals import numerals

_ORDER = r"<=|>=|[<>≤≥]"
_EQUALITY = r"==|!=|[=≠]"
_IN = r"(?<=[\s`\"')\]])(?:(?:not\s+)?in|has)(?=[\s(\[{])"
_WORD = r"(?<=[\s)\]\"'])(?:and|or)(?=[\s(])|&&?|\|\|"
_AFTER_A_NAME = rf"(?=\s*(?:\Z|[-+*/^)|<>≤≥=≠]|!=|{_IN}|{_WORD}))"
_NUMBER = r"(?:[$€£¥\u2212]\s*)*(?:\d(?:[\d.,]|[ '\u2019](?=\d{3}))*|\.\d+)(?:e[+-]?\d+)?(?:\s*[$€£¥])?"
_UNIT = r"(?!(?:and|or)\b)(?:° ?|[%℃]|[^\W\d])+(?:/[^\W\d]+)?"
_ADVICE = "Write tests such as mw<500, 20<=heat<=80 or base=NaOH|KOH, and join them with and, or and not."
# Brackets that are closed again, as in Pd(OAc)2, up to a depth that no SMILES reaches in practice.
_BRACKETED = reduce(lambda inner, _: rf"\((?:[^()]|{inner})*\)", range(16), "(?!)")


def parse_rule(text: str, columns: Sequence[str], vocabulary: Vocabulary) -> Test:
    if not re.search(f"(?i){_ORDER}|{_EQUALITY}|{_IN}", text):
        raise InputError(_ADVICE)
    try:
        test: Test = _Grammar(text, columns, vocabulary).rule.parse_with_tabs().parse_string(text, parse_all=True)[0]
    except pp.ParseBaseException as error:
        rest = text[error.loc :].strip()
        where = "It ends too early. " if not rest else f"It goes wrong at {rest[:40]!r}. " if error.loc else ""
        raise InputError(where + _ADVICE) from None
    except RecursionError:
        raise InputError("It is nested too deeply.") from None
    return test


def _token(pattern: str, action: Callable[[str], Any] = str) -> pp.ParserElement:
    return pp.Regex(pattern, re.IGNORECASE | re.DOTALL).set_parse_action(lambda found: [action(found[0])])


def _built(element: pp.ParserElement, action: Callable[..., Any]) -> pp.ParserElement:
    return element.set_parse_action(lambda found: [action(*found)])


class _Grammar:
    def __init__(self, text: str, columns: Sequence[str], vocabulary: Vocabulary) -> None:
        self._vocabulary, self._units, folded = vocabulary, cache(vocabulary.units), loose(text)

        def cell(name: str) -> Cell:
            return Cell(found := find_column(name, columns), self._units(found).usual)

        mentioned = sorted((name for name in columns if loose(name) and loose(name) in folded), key=len, reverse=True)
        self._known = "|".join(r"\s+".join(map(re.escape, name.split())) for name in mentioned) or "(?!)"
        quoted = _token(rf"`[^`]*`|{QUOTED}", lambda name: cell(name[1:-1]))
        known = _token(rf"(?:{self._known}){_AFTER_A_NAME}", cell)
        # Any other words are taken for a name too, so that the error can list the columns.
        other = _token(
            rf"(?!not\b|abs\s*\()[^\W\d](?:\([^()<>=]*\)|[^-+*/^()|<>≤≥=≠!&])*?{_AFTER_A_NAME}",
            cell,
        )
        self._name, self._number = (
            quoted | known,
            _token(rf"(?:{_NUMBER}|inf(?:inity)?){_AFTER_A_NAME}", self._read_number),
        )
        self._quantity = _built(_token(_NUMBER, self._read_number) + _token(_UNIT + _AFTER_A_NAME), Quantity.of)
        self._other = ~self._number + other
        self._sum = self._arithmetic()
        inner = pp.Forward()
        inner <<= self._tests(inner, rf"{_BRACKETED}|[^)]")
        self.rule = self._tests(inner, ".")

    def _arithmetic(self) -> pp.ParserElement:
        total, factor = pp.Forward(), pp.Forward()
        bracketed = pp.Suppress("(") + total + pp.Suppress(")")
        size = _built(_token(r"abs(?=\s*\()").suppress() + bracketed, absolute)
        day = _token(rf"""(["']?)\d{{4}}-\d\d-\d\d\1{_AFTER_A_NAME}""", read_day)
        operand = day | self._number | self._name | self._quantity | size | bracketed | self._other
        power = _built(operand + pp.Opt(_token(r"\*\*|\^", lambda _: "^") + factor), calculation)
        factor <<= power | _built(_token("[-+]") + factor, signed)
        product = _built(factor + (_token("[*/]") + factor)[...], calculation)
        total <<= _built(product + (_token("[-+]") + product)[...], calculation)
        return total

    def _tests(self, inner: pp.ParserElement, letter: str) -> pp.ParserElement:
        """``letter`` matches the next piece of a value. A value ends at "and" or "or" only if a test follows."""
        named = rf"(?:[\s(]|not\b)*(?:{self._known})\s*(?:[<>≤≥=≠]|!=|{_IN})"
        next_test = rf"(?:{_WORD})(?={named}|(?:(?!{_WORD}).)*?(?:[<>≤≥=≠]|{_IN}\s*[(\[{{]))"
        values = _token(rf"(?:(?<=[\s=≠,|(\[{{])(?:{QUOTED})|(?!{next_test})(?:{letter}))*", str.strip)
        membership = _built((self._name | self._other) + _token(f"{_EQUALITY}|{_IN}") + values, self._membership)
        # On the left of a lone number, even 450 is a column's name.
        limit = _built(pp.Opt(_token("[-+]"), "+") + self._number, signed)
        plain = self._name + _token(_ORDER) + limit + pp.FollowedBy(_token(rf"\Z|[)|]|{_WORD}"))
        compared = self._sum + (_token(f"{_ORDER}|{_EQUALITY}") + self._sum)[1, ...]
        test = pp.Forward()
        negated = _built(_token(r"not\b|[~!]").suppress() + test, Not)
        bracketed = pp.Suppress("(") + inner + pp.Suppress(")")
        test <<= membership | _built(plain | compared, partial(chain, self._units)) | negated | bracketed
        every = _built(test + (_token(r"and\b|&&?").suppress() - test)[...], lambda *tests: joined("and", tests))
        return _built(every + (_token(r"or\b|\|\|?").suppress() - every)[...], lambda *tests: joined("or", tests))

    def _read_number(self, text: str) -> Number:
        self._require_points(text)
        if np.isnan(value := numerals(pl.Series([text]))[0]):
            raise InputError(f"{text!r} is no number. Write decimals with a point.")
        return Number(float(value))

    def _require_points(self, text: str) -> None:
        if self._vocabulary.decimal == "," and re.fullmatch(r"[-+\d.|\s]*\d,\d[-+\d.,|\s]*", text):
            raise InputError(f"The comma in {text!r} is unclear. Write decimals with a point, and a list as 1|2.")

    def _membership(self, cell: Cell, sign: str, text: str) -> Test:
        is_list = sign[-1].isalpha()
        if sign == "=" and text.startswith(("<", ">")) and self._units(cell.name).are_numbers:
            raise InputError(f"Write a limit with {text[0]}=, or a bound that a cell holds in quotation marks.")
        if is_list and text[:1] + text[-1:] in ("()", "[]", "{}"):
            text = text[1:-1].strip().removesuffix(",")
        self._require_points(text)
        try:
            test: Test = self._vocabulary.among(cell.name, text, by_tags=sign.lower() == "has")
        except UnknownValueError:
            if is_list or (term := self._term_of_columns(text)) is None:
                raise
            is_plain = isinstance(term, Cell) and not (cell.unit and term.unit)
            test = Same(cell.name, min(term.columns)) if is_plain else chain(self._units, cell, "=", term)
        return Not(test) if sign.lower().startswith(("!", "≠", "not")) else test

    def _term_of_columns(self, text: str) -> Term | None:
        with suppress(pp.ParseBaseException, InputError):
            term: Term = self._sum.parse_string(text, parse_all=True)[0]
            return term if term.columns else None
        return None
