"""The workbook that milkrun designs itself. Its XML is written directly, so that each recipient's is cheap."""
