"""What a project has mailed and built, to compare with another's."""

from openpyxl import load_workbook


def mail_of(project):
    return sorted(
        (mail["To"], mail["Subject"], mail.get_body("plain").get_content(), part.get_filename())
        for mail in project.outbox()
        for part in mail.iter_attachments()
    )


def cells_of(project):
    books = {name: load_workbook(project.root / "reports" / name) for name in project.files() if name.endswith("xlsx")}
    return {name: {sheet.title: list(sheet.values) for sheet in book} for name, book in books.items()}
