"""The words by which a table marks what is no entry, and what a column holds."""

import re
from collections.abc import Iterable
from enum import Enum
from functools import lru_cache
from string import punctuation

from appliance.tables import locales
from appliance.tables.numbers import currency


def _words(text: str) -> frozenset[str]:
    return frozenset(locales.plain(text).split())


_SUBTOTALS = _words("subtotal subtotals zwischensumme subtotaal subtotale delsumma mezisoučet 小计 小計 소계")
_TOTALS = _SUBTOTALS | _words(
    """total totals totaux totale totali totales totais totaal totalt totalen sum suma summa summe soma somme gesamt
    gesamtsumme gesamtbetrag gesamtergebnis ergebnis endsumme insgesamt eindtotaal razem łącznie ogółem celkem spolu
    összesen yhteensä ialt ukupno skupaj kokku kopā toplam jumlah tổng итого итог всего разом всього усього общо
    σύνολο المجموع الإجمالي सकल कुल योग รวม סה"כ 合计 合計 总计 總計 总额 総計 累计 합계 총계
    turnover turnovers obrat obraty obroty оборот обороты"""
)
_BALANCES = _words("balance saldo solde egyenleg zůstatek zostatok bakiye остаток баланс сальдо 余额 餘額 残高 잔액")
_WHOLE_BALANCES = _words(
    """anfangssaldo endsaldo schlusssaldo eröffnungssaldo kontostand anfangsbestand endbestand übertrag saldovortrag
    beginsaldo eindsaldo nyitóegyenleg záróegyenleg alkusaldo loppusaldo 期初余额 期末余额 前月繰越 次月繰越 繰越"""
)
_BALANCE_TIMES = _words(
    """opening closing starting beginning ending start end previous final initial available current running brought
    carried forward fwd bf cf b c f alter neuer ancien nouveau précédent créditeur débiteur anterior inicial actual
    atual iniziale finale precedente początkowe końcowe počáteční konečný ingående utgående входящий исходящий начало
    конец"""
)
_QUALIFIERS = _words(
    """grand sub net gross overall amount due paid cost costs spent spending expenses income debits credits in out
    for of the all as at on to date year month week period page q incl excl vat tax sous général generale general geral
    ttc ht du de au à a al pagar payer am vom per netto brutto genel ara cộng на"""
)
_STATISTICS = _words("average mean median min max minimum maximum count durchschnitt mittelwert moyenne promedio 平均")
_DATE_NAMES = re.compile(
    "date|datum|fecha|tarih|tanggal|дата|日期|日付|날짜|buchungstag|valuta$|^(data|dato|day|when|due)(_|$)"
)
_DURATION_NAMES = re.compile(
    "durat|dura[cz]|duree|dauer|duur|hours|hrs|stunden|heures|horas|timmar|worked|spent|elapsed|overtime|"
    "arbeitszeit|длительность|时长|所要時間"
)
_STATE_NAMES = re.compile(
    "stat[euo]|estado|etat|zustand|typ|tipo|result|outcome|^stav|direction|richtung|статус|状态|状態"
)
SIDES = _words(
    "debit credit dr cr d c soll haben s h af bij débit crédit débito crédito income expense in out 收入 支出"
)

_MARKERS = _TOTALS | _BALANCES | _WHOLE_BALANCES | _STATISTICS | {"forward"}
_UNSPACED_TOTALS = [marker for marker in _TOTALS if "\u4e00" <= marker[0] <= "\u9fff"]
"""Chinese and Japanese put no space before the word."""
_PUNCTUATION = bytes.maketrans(punctuation.encode(), b" " * len(punctuation))
_WORD = re.compile(r"[^\s\d!#-/:-@\[-`{-~]+")
_LONGEST_LABEL = 80


class Label(Enum):
    TOTAL = "Nothing but a word for a total: `Grand total`."
    SUBTOTAL = "The same for a part."
    BALANCE = "`Opening balance`, or `Carried forward`."
    STATISTIC = "`Average`."
    MAYBE_TOTAL = "Such a word among others: `Food total`, but also `Total Energies`."
    MAYBE_BALANCE = "`Balance` alone or among other words, which may be a payment."


def labelled(cells: Iterable[str]) -> dict[str, Label]:
    """Those of the cells that carry a label."""
    distinct = set(cells)
    # The cells' few different words rule out nearly all of them, far quicker than a look at each cell does.
    words = b" ".join(set(" ".join(distinct).encode(errors="replace").translate(_PUNCTUATION, b"0123456789").split()))
    marks = [word for word in words.decode().split() if _may_mark(word)]
    if not marks:
        return {}
    has_mark = re.compile("|".join(map(re.escape, marks))).search
    short = (cell for cell in distinct if len(cell) <= _LONGEST_LABEL and has_mark(cell))
    return {cell: label for cell in short if (label := _label(locales.plain(cell)))}


@lru_cache(maxsize=2**16)
def _may_mark(word: str) -> bool:
    folded = locales.plain(word)
    return not _MARKERS.isdisjoint(_WORD.findall(folded)) or any(marker in folded for marker in _UNSPACED_TOTALS)


def names_a_date(column: str) -> bool:
    return _DATE_NAMES.search(column) is not None


def names_a_duration(column: str) -> bool:
    return _DURATION_NAMES.search(column) is not None


def names_a_state(column: str) -> bool:
    return _STATE_NAMES.search(column) is not None


def names_a_balance(column: str) -> bool:
    return not (_BALANCES | _WHOLE_BALANCES).isdisjoint(column.split("_"))


def _label(folded: str) -> Label | None:
    words = set(_WORD.findall(folded))
    if words & _WHOLE_BALANCES or (words & _BALANCE_TIMES and words & _BALANCES):
        is_whole = _only_qualify(words - _WHOLE_BALANCES - _BALANCES - _BALANCE_TIMES)
        return Label.BALANCE if is_whole else Label.MAYBE_BALANCE
    if words in ({"brought", "forward"}, {"carried", "forward"}):
        return Label.BALANCE
    if words & _TOTALS:
        if not _only_qualify(words - _TOTALS):
            return Label.MAYBE_TOTAL
        return Label.SUBTOTAL if words & _SUBTOTALS or words & {"sub", "sous"} else Label.TOTAL
    if words & _BALANCES:
        return Label.MAYBE_BALANCE
    if words and words <= _STATISTICS:
        return Label.STATISTIC
    if any(marker in folded for marker in _UNSPACED_TOTALS):
        return Label.MAYBE_TOTAL
    return None


def _only_qualify(words: set[str]) -> bool:
    rest = words - _QUALIFIERS
    return len(rest) <= 1 and all(locales.months_named(word) or currency(word.upper()) for word in rest)
