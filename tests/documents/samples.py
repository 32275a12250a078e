"""The smallest files of each format that its readers accept."""

import io
import zipfile
from email.message import EmailMessage

_OFFICE = "http://schemas.openxmlformats.org"
_RELATION = f"{_OFFICE}/officeDocument/2006/relationships"


def archive(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as zipped:
        for name, text in files.items():
            zipped.writestr(name, text)
    return content.getvalue()


def _relations(kind, *targets):
    each = (f'<Relationship Id="rId{n}" Type="{_RELATION}/{kind}" Target="{t}"/>' for n, t in enumerate(targets, 1))
    return f'<Relationships xmlns="{_OFFICE}/package/2006/relationships">{"".join(each)}</Relationships>'


def _office(main, parts):
    types = f'<Types xmlns="{_OFFICE}/package/2006/content-types"/>'
    return archive({"[Content_Types].xml": types, "_rels/.rels": _relations("officeDocument", main)} | parts)


def pdf(*pages):
    return drawn_pdf(*(typed(50, 700, text) if text else "0 0 99 99 re f" for text in pages))


def typed(x, y, text, size=12):
    return f"BT /F1 {size} Tf {x} {y} Td ({text}) Tj ET "


def drawn_pdf(*pages, font="", page_keys=""):
    """Each page is its drawing commands."""
    kids = " ".join(f"{4 + 2 * n} 0 R" for n in range(len(pages)))
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>",
        f"<</Type/Font/Subtype/Type1/BaseFont/Helvetica{font}>>",
    ]
    for n, stream in enumerate(pages):
        page = f"/Parent 2 0 R/MediaBox[0 0 600 800]/Contents {5 + 2 * n} 0 R/Resources<</Font<</F1 3 0 R>>>>"
        objects += [f"<</Type/Page{page}{page_keys}>>", f"<</Length {len(stream)}>>\nstream\n{stream}\nendstream"]
    body, offsets = "%PDF-1.4\n", ""
    for number, text in enumerate(objects, 1):
        offsets += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{text}\nendobj\n"
    size = len(objects) + 1
    table = f"xref\n0 {size}\n0000000000 65535 f \n{offsets}"
    return f"{body}{table}trailer\n<</Size {size}/Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF\n".encode()


def docx(heading, text):
    style = '<w:pPr><w:pStyle w:val="Heading1"/></w:pPr>'
    body = f"<w:p>{style}<w:r><w:t>{heading}</w:t></w:r></w:p><w:p><w:r><w:t>{text}</w:t></w:r></w:p>"
    return word_file(body)


def word_file(body, styles=""):
    space = f'xmlns:w="{_OFFICE}/wordprocessingml/2006/main"'
    document = f"<w:document {space}><w:body>{body}</w:body></w:document>"
    return _office(
        "word/document.xml",
        {"word/document.xml": document, "word/styles.xml": f"<w:styles {space}>{styles}</w:styles>"},
    )


def xlsx(sheet, text):
    space = f'xmlns="{_OFFICE}/spreadsheetml/2006/main" xmlns:r="{_RELATION}"'
    cell = f'<row r="1"><c r="A1" t="inlineStr"><is><t>{text}</t></is></c></row>'
    sheets = f'<sheets><sheet name="{sheet}" sheetId="1" r:id="rId1"/></sheets>'
    return _office(
        "xl/workbook.xml",
        {
            "xl/workbook.xml": f"<workbook {space}>{sheets}</workbook>",
            "xl/_rels/workbook.xml.rels": _relations("worksheet", "worksheets/sheet1.xml"),
            "xl/worksheets/sheet1.xml": f"<worksheet {space}><sheetData>{cell}</sheetData></worksheet>",
        },
    )


def pptx(*slides):
    space = f'xmlns:p="{_OFFICE}/presentationml/2006/main" xmlns:a="{_OFFICE}/drawingml/2006/main"'
    names = [f"slides/slide{n + 1}.xml" for n in range(len(slides))]
    parts = {
        "ppt/presentation.xml": f"<p:presentation {space}/>",
        "ppt/_rels/presentation.xml.rels": _relations("slide", *names),
    }
    for name, text in zip(names, slides, strict=True):
        shape = f"<p:sp><p:txBody><a:p><a:r><a:t>{text}</a:t></a:r></a:p></p:txBody></p:sp>"
        parts[f"ppt/{name}"] = f"<p:sld {space}><p:cSld><p:spTree>{shape}</p:spTree></p:cSld></p:sld>"
    return _office("ppt/presentation.xml", parts)


def epub(heading, text):
    item = '<item id="a" href="a.xhtml" media-type="application/xhtml+xml"/>'
    return archive(
        {
            "mimetype": "application/epub+zip",
            "META-INF/container.xml": '<container><rootfiles><rootfile full-path="book.opf"/></rootfiles></container>',
            "book.opf": f'<package><metadata/><manifest>{item}</manifest><spine><itemref idref="a"/></spine></package>',
            "a.xhtml": f"<html><body><h1>{heading}</h1><p>{text}</p></body></html>",
        }
    )


def mail(body, attachments=None, subject="Hello"):
    message = EmailMessage()
    message["From"], message["Subject"], message["Date"] = "a@b.example", subject, "Tue, 03 Mar 2026 09:00:00 +0000"
    message.set_content(body)
    for name, content in (attachments or {}).items():
        message.add_attachment(content, maintype="application", subtype="octet-stream", filename=name)
    return message.as_bytes()
