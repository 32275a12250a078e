"""Made-up receipts and letters, drawn and then spoilt as a scanner or a phone would spoil them."""

import io
import random
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

_SHOPS = ("CORNER HARDWARE", "Bäckerei am Markt", "STATION GARAGE", "Épicerie du Port", "RIVERSIDE PHARMACY")
_GOODS = ("Wood screws 4x30", "Rye bread", "Engine oil 5W30", "Crème fraîche", "Plasters", "AA batteries", "Tape 50mm")
_TOTALS = ("TOTAL", "Total incl. tax", "Amount due", "SUMME", "Net à payer", "Grand Total")
_DATES = ("%d/%m/%Y", "%d.%m.%Y", "%Y-%m-%d", "%d %b %Y", "%d-%m-%y")
_FONTS = ("DejaVuSansMono.ttf", "DejaVuSansCondensed.ttf", "DejaVuSerif.ttf", "DejaVuSansMono-Bold.ttf")
SPOILINGS = ("clean", "blurred", "noisy", "askew", "turned", "photo")


@dataclass(frozen=True)
class Receipt:
    rows: list[tuple[str, str]]
    """What stands at the left of each line, and at the right."""
    label: str
    total: str
    written_date: str
    day: date

    @property
    def text(self) -> str:
        return "\n".join("  ".join(filter(None, row)) for row in self.rows)


def receipt(seed: int) -> Receipt:
    """With the figures that mislead: a subtotal, a tax, the cash that was handed over, and the change."""
    chance = random.Random(seed)
    mark, label = chance.choice(".,"), chance.choice(_TOTALS)

    def money(cents: int) -> str:
        return f"{cents // 100}{mark}{cents % 100:02}"

    day = date(2025, 1, 1) + timedelta(days=chance.randrange(365))
    written = day.strftime(chance.choice(_DATES))
    prices = [chance.randrange(40, 6000) for _ in range(chance.randrange(2, 9))]
    tax = round(sum(prices) * 0.06)
    total = sum(prices) + tax
    cash = -(-total // 5000) * 5000
    rows = [(chance.choice(_SHOPS), ""), (f"{chance.randrange(1, 99)} Mill Road", ""), ("Tel 0555 019 284", "")]
    rows += [(f"Receipt {chance.randrange(10**5, 10**6)}", ""), (written, f"{chance.randrange(8, 20)}:41"), ("", "")]
    rows += [(f"{chance.randrange(1, 4)} {chance.choice(_GOODS)}", money(price)) for price in prices]
    rows += [("", ""), ("Subtotal", money(sum(prices))), ("Tax 6%", money(tax)), (label, money(total))]
    rows += [("Cash", money(cash)), ("Change", money(cash - total)), ("", ""), ("Goods sold are not returnable", "")]
    return Receipt(rows, label, money(total), written, day)


def drawn(rows: list[tuple[str, str]], seed: int = 0, size: int = 26, width: int = 620) -> Image.Image:
    font = ImageFont.truetype(_FONTS[seed % len(_FONTS)], size)
    step = round(size * 1.35)
    page = Image.new("L", (width, step * (len(rows) + 2)), 245)
    pen = ImageDraw.Draw(page)
    for at, (left, right) in enumerate(rows, 1):
        pen.text((30, at * step), left, 40, font)
        pen.text((width - 30, at * step), right, 40, font, anchor="ra")
    return page


def spoilt(page: Image.Image, how: str, seed: int) -> bytes:
    chance, noise = random.Random(seed), 3
    if how == "blurred":
        page = page.filter(ImageFilter.GaussianBlur(chance.uniform(1.4, 2.0)))
    elif how == "noisy":
        page, noise = page.point(lambda level: 120 + level // 2), 18
    elif how == "askew":
        page = _turned(page, chance.choice((-1, 1)) * chance.uniform(3, 25))
    elif how == "turned":
        page = _turned(page, (90, 180, 270)[seed % 3] + chance.uniform(-3, 3))
    elif how == "photo":
        page, noise = _photographed(page, chance), 8
    grain = np.random.default_rng(seed).normal(0, noise, (page.height, page.width))
    saved = io.BytesIO()
    Image.fromarray(np.clip(np.asarray(page) + grain, 0, 255).astype(np.uint8)).save(saved, "JPEG", quality=70)
    return saved.getvalue()


def _turned(page: Image.Image, degrees: float) -> Image.Image:
    return page.rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor=90)


def _photographed(page: Image.Image, chance: random.Random) -> Image.Image:
    """On a dark table, seen from one side, in uneven light, at twelve megapixels."""
    width, height = page.size
    corners = ((-0.3, -0.2), (-0.3, 1.2), (1.3, 1.2), (1.3, -0.2))
    quad = [side * (at + chance.uniform(-0.1, 0.1)) for x, y in corners for side, at in ((width, x), (height, y))]
    page = page.transform((3000, 4000), Image.Transform.QUAD, quad, Image.Resampling.BILINEAR, fillcolor=70)
    light = np.linspace(1, 0.55, page.width, dtype=np.float32)
    return Image.fromarray((np.asarray(page) * light).astype(np.uint8)).filter(ImageFilter.GaussianBlur(3))
