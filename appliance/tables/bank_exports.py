"""The entries of the formats that banks export beside CSV: OFX, QIF, MT940 and CAMT. Money paid out is negative."""

import html
import re
from collections.abc import Iterator
from functools import partial
from xml.etree import ElementTree

from appliance.tables.grid import Grid, TableError

Entry = dict[str, str]

BANK_EXPORT = re.compile(
    r"\s*(?:(?P<OFX>OFXHEADER|(?:<\?[^<>]*>\s*)*<OFX>)|(?P<QIF>!(?:Type|Account|Option))"
    r"|(?P<CAMT>(?:<[?!][^<>]*>\s*)*<[^<>]*camt\.05[234])|(?P<MT940>(?:.*\n){0,5}?(?:.*\{4:)?:20:.*\s+(?::21:.*\s+)?:25))",
    re.IGNORECASE,
)
_OFX_FIELD = re.compile(r"<(/?[\w.]+)>\s*(?:<!\[CDATA\[(.{0,1000}?)\]\]>)?([^<]*)", re.DOTALL)
_OFX_OUTGOING = ("DEBIT", "FEE", "SRVCHG", "CHECK", "PAYMENT", "CASH", "DIRECTDEBIT", "REPEATPMT", "ATM", "POS")
"""The types that the format defines for money that leaves. They decide where a bank writes no signs."""
_ENDINGS = {"OFX": "</OFX>|</BANKTRANLIST>", "MT940": ":62[FM]?:"}
_QIF_OPENING = "Opening Balance"
"""The payee of the record with which the format begins an account."""
_QIF_FIELDS = {"D": "date", "T": "amount", "U": "amount", "P": "payee", "M": "memo", "L": "category", "N": "reference"}
_MT940_FIELD = re.compile(r"(?ms)^:(\d\d)\w?:(.*?)(?=^:\d\d\w?:|^-\}?\s*$|\Z)")
_MT940_ENTRY = re.compile(r"(\d\d)(\d\d)(\d\d)(?:\d{4})?(R?[CD])[A-Z]?(\d+),(\d*)(?:\w{4}(.*))?")
_COLUMNS = ("date", "amount", "currency", "payee", "memo", "category", "type", "status", "reference", "account")


def bank_grid(text: str) -> Grid:
    found = BANK_EXPORT.match(text)
    if not found or not found.lastgroup:
        raise TableError("it is none of OFX, QIF, MT940 and CAMT")
    entries = list({"OFX": _ofx, "QIF": _qif, "MT940": _mt940, "CAMT": _camt}[found.lastgroup](text))
    if not entries:
        raise TableError(f"it is {found.lastgroup}, and holds no entry of a bank account or a card")
    names = [name for name in _COLUMNS if any(entry.get(name) for entry in entries)]
    rows = [names, *([" ".join(entry.get(name, "").split()) for name in names] for entry in entries)]
    is_whole = re.search(_ENDINGS.get(found.lastgroup, ""), text, re.IGNORECASE)
    notes = [] if is_whole else ["The file is cut short, so entries may be missing"]
    return Grid(partial(iter, rows), all_entries=True, notes=notes)


def _ofx(text: str) -> Iterator[Entry]:
    account: dict[str, str] = {}
    fields: dict[str, str] | None = None
    is_unsigned = not re.search(r"(?i)<TRNAMT>\s*[-+]", text)
    for tag, quoted, value in _OFX_FIELD.findall(text):
        if tag.upper() in ("STMTTRN", "/STMTTRN", "/BANKTRANLIST"):
            if fields:
                day = fields.get("DTPOSTED", "")
                yield {
                    "date": f"{day[:4]}-{day[4:6]}-{day[6:8]}" if day else "",
                    "amount": "-" * (is_unsigned and fields.get("TRNTYPE") in _OFX_OUTGOING)
                    + _plain(fields.get("TRNAMT", "")),
                    # With ORIGCURRENCY in its place, the amount has been converted.
                    "currency": ("CURRENCY" in fields and fields.get("CURSYM")) or account.get("CURDEF", ""),
                    "payee": fields.get("NAME", ""),
                    "memo": fields.get("MEMO", ""),
                    "type": fields.get("TRNTYPE", ""),
                    "reference": fields.get("CHECKNUM", ""),
                    "account": account.get("ACCTID", ""),
                }
            fields = None if tag.startswith("/") else {}
        else:
            plain = re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), value)
            (account if fields is None else fields)[tag.upper()] = (quoted + plain).strip()


def _qif(text: str) -> Iterator[Entry]:
    """Its dates and numbers are written as in the owner's country, so their columns work out how."""
    entry: Entry = {}
    section = account = ""
    for line in [*filter(None, map(str.strip, text.splitlines())), "^"]:
        if line[0] == "!":
            section = line.lower()
        elif line[0] == "^":
            if "date" in entry and "amount" in entry and entry.get("payee") != _QIF_OPENING:
                yield entry | {
                    "date": re.sub(r"' ?(\d\d?)$", _this_century, entry["date"]).replace("'", "/").replace("/ ", "/"),
                    "account": account,
                }
            entry = {}
        elif section == "!account":
            account = line[1:] if line[0] == "N" else account
        elif line[0] in _QIF_FIELDS:
            entry[_QIF_FIELDS[line[0]]] = line[1:]


def _this_century(year: re.Match[str]) -> str:
    return f"/{2000 + int(year[1])}"


def _mt940(text: str) -> Iterator[Entry]:
    entries: list[Entry] = []
    account = currency = before = ""
    for tag, value in _MT940_FIELD.findall(text):
        if tag == "25":
            account = value
        elif tag == "60":
            currency = value[7:10]
        elif tag == "61":
            if not (parts := _MT940_ENTRY.match(value)):
                raise TableError(f"it is MT940, and the entry :61:{value[:40].strip()} is not valid")
            year, month, day, side, whole, cents, reference = parts.groups()
            amount = f"{'-' if side in ('D', 'RC') else ''}{whole}.{cents or 0}"
            entry = {"date": f"20{year}-{month}-{day}", "amount": _plain(amount), "reference": reference or ""}
            entries.append(entry | {"currency": currency, "account": account})
        elif tag == "86" and before == "61":
            # German banks number the parts: 20 to 29 are the purpose, and 32 and 33 the other party.
            parts_of = re.findall(r"\?(\d\d)([^?]*)", value.replace("\n", ""))
            entries[-1]["payee"] = "".join(part for code, part in parts_of if code in ("32", "33"))
            entries[-1]["memo"] = "".join(part for code, part in parts_of if code[0] in "26") if parts_of else value
        before = tag
    yield from entries


def _camt(text: str) -> Iterator[Entry]:
    try:
        root = ElementTree.fromstring(text.strip())
    except ElementTree.ParseError as error:
        raise TableError(f"it is CAMT, and its XML is damaged ({error})") from None
    for report in root.iterfind("*/*"):
        for entry in report.iterfind("{*}Ntry"):
            find = partial(_text_at, entry)
            is_debit, amount = find("CdtDbtInd") == "DBIT", entry.find("{*}Amt")
            party = "Cdtr" if is_debit else "Dbtr"
            yield {
                "date": (find("BookgDt") or find("ValDt"))[:10],
                "amount": _plain(f"{'-' if is_debit else ''}{find('Amt')}"),
                "currency": "" if amount is None else amount.get("Ccy", ""),
                "payee": " ".join(name.text or "" for name in entry.iterfind(f".//{{*}}{party}//{{*}}Nm")),
                "memo": " ".join(line.text or "" for line in entry.iterfind(".//{*}Ustrd")) or find("AddtlNtryInf"),
                "status": find("Sts"),
                "account": _text_at(report, "Acct/{*}Id"),
            }


def _text_at(element: ElementTree.Element, path: str) -> str:
    found = element.find(f"{{*}}{path}")
    return "" if found is None else "".join(found.itertext()).strip()


def _plain(amount: str) -> str:
    """A fourth decimal keeps 1.234 from being taken for a thousand and more."""
    amount = re.sub(r"[., ](?=.*[.,])", "", amount).replace(",", ".").removeprefix("+")
    return re.sub(r"(\.\d{3})$", r"\g<1>0", amount)
