"""PDF. Python formats the values and fits the columns; Typst shapes the text and breaks the pages."""
