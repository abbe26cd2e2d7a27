// The default layout of a PDF report. A user's layout can import its parts; see docs/how-to/pdf.md.

#let ink = rgb("#1f2933")
#let faint = rgb("#616e7c")
#let rule = rgb("#dde2e8")
// Typst searches all other fonts for what these lack, but may then pick one with serifs.
#let fonts = (
  "Roboto", "Noto Sans", "Noto Sans Arabic", "Noto Sans Hebrew", "Noto Sans Devanagari", "Noto Sans Thai",
  "Noto Sans CJK SC",
)

// A paint is a fill and the ink to write on it with, or none.
#let _fill(paint) = if paint != none { rgb(paint.first()) }
#let _inked(paint, body) = if paint == none { body } else { text(fill: rgb(paint.last()), body) }

// Text that stays within `room`: a word that is wider may break anywhere.
// No line ends after an opening bracket or before a closing sign, so a space there does not end a word.
// The scripts that are left out have no spaces, and Typst finds their breaks.
#let _word = regex(
  "(?:[\\p{Ps}¡¿] +| +[\\p{Pe}\\p{Pf}!?,.:;/]|"
    + "[^ \n\\p{Han}\\p{Hiragana}\\p{Katakana}\\p{Thai}\\p{Lao}\\p{Khmer}\\p{Myanmar}]){2,}",
)
#let _within(value, room) = context {
  let room = room.to-absolute() + 0.01pt
  if measure(value).width <= room { return value }
  let done = 0
  for word in value.matches(_word) {
    if measure(word.text).width > room {
      [#value.slice(done, word.start)]
      word.text.clusters().map(text).join(box())
      done = word.end
    }
  }
  [#value.slice(done)]
}

// A row of one line is as high in a run as in cells, and as in strips.py.
#let _line = 1.2em
#let _pad = 0.3em
#let _pitch = _line + 2 * _pad

#let _rules(rows) = place(top + left, curve(
  stroke: 0.4pt + rule,
  ..for row in range(1, rows + 1) { (curve.move((0pt, row * _pitch)), curve.line((100%, row * _pitch))) },
))

// The column was fitted to a guess of its width. If the guess was too small, the type shrinks.
#let _boxed(value) = box(width: value.room * 1em, context {
  set text(dir: if value.rtl { rtl } else { ltr }, lang: value.language)
  let scale = value.room * 1em.to-absolute() / calc.max(measure(text(lang: value.language, value.text)).width, 1pt)
  align(if value.is_number { right } else { left }, if scale >= 1 { value.text } else {
    let (top, bottom) = (text.top-edge.to-absolute(), text.bottom-edge.to-absolute())
    text(size: scale * 0.99em, top-edge: top, bottom-edge: bottom, value.text)
  })
})

#let _run(run) = run.map(row => for (space, value) in row {
  h(space * 1em)
  if type(value) == str { value } else { _boxed(value) }
}).join(linebreak())

// PDF/A, in which engine.py looks for missing letters, allows no PDF picture.
#let _strip(page, rows) = if "probing" not in sys.inputs {
  image("strips.pdf", page: page, width: 100%, height: rows * _pitch, fit: "stretch")
}

#let _cell(cell, side) = if "run" in cell { grid.cell(align: side + left, _run(cell.run)) } else {
  let body = if "rtl" not in cell { cell.text } else {
    text(dir: if cell.rtl { rtl } else { ltr }, lang: cell.language, _within(cell.text, cell.room * 1em))
  }
  grid.cell(
    inset: (left: cell.left * 1em, right: (cell.width - cell.left - cell.room) * 1em, y: _pad),
    align: side + if cell.is_number { right } else { left },
    fill: _fill(cell.paint),
    text(top-edge: 0.95em, bottom-edge: 0.95em - _line, _inked(cell.paint, body)),
  )
}

#let _cells(cells, side) = if cells.len() == 1 and "run" in cells.first() { _run(cells.first().run) } else {
  grid(columns: cells.map(cell => cell.width * 1em), ..cells.map(cell => _cell(cell, side)))
}

#let _piece(piece) = if "cells" in piece {
  let body = _inked(piece.paint, _cells(piece.cells, top))
  grid.cell(fill: _fill(piece.paint), stroke: (bottom: 0.4pt + rule), breakable: piece.tall, body)
} else {
  let body = if "strip" in piece { _strip(piece.strip, piece.rows) } else { _inked(piece.paint, _run(piece.run)) }
  grid.cell(fill: _fill(piece.paint), breakable: false, _rules(piece.rows) + body)
}

#let _band(band, accent, is-empty) = {
  let bold(cells, side) = text(weight: "bold", _cells(cells, side))
  let cell = grid.cell.with(inset: (y: 0.2em), breakable: false)
  let color = _fill(accent)
  grid(
    columns: 100%,
    // A row whose height is given is laid out once, and not twice.
    rows: (auto, ..band.pieces.map(piece => if "rows" in piece { piece.rows * _pitch } else { auto }), auto),
    grid.header(cell(fill: color, _inked(accent, bold(band.headings, bottom)))),
    ..band.pieces.map(_piece),
    ..if is-empty { (cell(text(fill: faint, h(0.6em) + [No rows.])),) },
    ..if band.totals != none {
      let totals = cell(fill: color.lighten(92%), stroke: (top: 0.8pt + color), bold(band.totals, top))
      (grid.footer(repeat: false, totals),)
    },
  )
}

#let _table(sheet, scale) = {
  let table = sheet.table
  // The widths were worked out for just this font, with nothing that moves a letter.
  set text(
    font: fonts, size: table.size * scale * 1pt, weight: "regular", style: "normal", stretch: 100%, dir: ltr,
    kerning: false, ligatures: false, overhang: false, hyphenate: false, tracking: 0pt, spacing: 100%,
    top-edge: 0.95em + _pad, bottom-edge: 0.95em + _pad - _pitch,
  )
  set par(leading: 0pt, justify: false, linebreaks: "simple", first-line-indent: 0pt, hanging-indent: 0pt)
  set align(left)
  for (at, band) in table.bands.enumerate() {
    if table.bands.len() > 1 {
      block(sticky: true, above: 14pt, below: 3pt, text(fill: faint)[Columns, part #(at + 1) of #table.bands.len()])
    }
    block(above: 10pt, below: 10pt, _band(band, table.accent, sheet.row_count == 0))
  }
}

// The rows, with repeated headings and the totals, scaled to the width that is there.
#let sheet-table(sheet) = layout(room => _table(sheet, room.width / (sheet.table.width * 1pt)))

#let _tiles(sheet, width) = if sheet.kpis.len() > 0 {
  let (kpis, color, gap, inset) = (sheet.kpis, _fill(sheet.table.accent), 8pt, 10pt)
  let across = calc.max(calc.ceil(kpis.len() / calc.ceil(kpis.len() / 4)), 3)
  let room = (width + gap) / across - gap - 2 * inset
  set text(font: fonts)
  set par(justify: false)
  context {
    let widest = calc.max(1pt, ..kpis.map(kpi => measure(text(size: 17pt, weight: "bold", kpi.text)).width))
    let size = calc.max(17pt * calc.min(1, room / widest), 9pt)
    let tile = grid.cell.with(fill: color.lighten(94%), stroke: (left: 2pt + color))
    block(above: 10pt, below: 14pt, grid(
      columns: (1fr,) * across, gutter: gap, inset: inset,
      ..kpis.map(kpi => tile(breakable: kpi.text.len() > 200, stack(
        spacing: 8pt,
        text(size: 8pt, fill: faint, _within(kpi.label, room)),
        text(size: size, weight: "bold", _within(kpi.text, room)),
      ))),
    ))
  }
}

#let kpi-tiles(sheet) = layout(room => _tiles(sheet, room.width))

#let chart(svg, ..options) = image(bytes(svg), format: "svg", ..options)

#let _sheet(sheet, width) = {
  if sheet.name != "" { heading(sheet.name) }
  _tiles(sheet, width)
  if sheet.charts.len() > 0 {
    block(above: 10pt, below: 14pt, grid(
      columns: (1fr,) * sheet.charts_across, column-gutter: 16pt, row-gutter: 14pt,
      ..sheet.charts.map(svg => grid.cell(breakable: false, chart(svg, width: 100%))),
    ))
  }
  for note in sheet.notes { block(text(size: 8pt, fill: faint, note)) }
  _table(sheet, 1)
}

#let _letterhead(brand) = {
  if brand.logo != none {
    block(below: 20pt, image(brand.logo, width: brand.logo_width * 1pt, alt: brand.name))
  } else if brand.name != none {
    block(below: 20pt, text(size: 13pt, weight: "bold", brand.name))
  }
}

#let _cover(data, width) = {
  _letterhead(data.brand)
  block(below: 10pt, text(size: 20pt, weight: "bold", _within(data.title, width)))
  block(below: 12pt, text(size: 10pt, fill: faint, data.subtitle))
  block(below: 16pt, line(length: 100%, stroke: 1.2pt + rgb(data.brand.color)))
}

#let _footer(words) = context {
  set text(size: 7.5pt, fill: faint)
  set par(leading: 0.5em)
  grid(
    columns: (1fr, 80pt), align: (left, right), inset: (top: 6pt), stroke: (top: 0.4pt + rule),
    words, [Page #here().page() of #counter(page).final().first()],
  )
}

// The whole default document. `body` stands between the title and the sheets.
#let statement(data, body: none) = {
  set document(title: data.title, author: if data.brand.name == none { () } else { data.brand.name })
  set text(font: fonts, size: 9.5pt, fill: ink)
  show heading: set text(size: 12.5pt, weight: "bold")
  show heading: set block(above: 22pt, below: 10pt)
  let margin = data.page.margin * 1pt
  for (at, section) in data.page.sections.enumerate() {
    set page(
      width: section.width * 1pt,
      height: section.height * 1pt,
      margin: (x: margin, top: margin, bottom: data.page.foot * 1pt),
      // Without the box, a title that reads from the right would turn the period round.
      header: context if here().page() > 1 {
        text(size: 7.5pt, fill: faint, box(data.page.running) + " · " + data.subtitle)
      },
      footer: _footer(data.brand.footer),
      footer-descent: 12pt,
    )
    let width = section.width * 1pt - 2 * margin
    if at == 0 { _cover(data, width); body }
    for name in section.sheets { _sheet(data.sheets.at(name), width) }
  }
}
