package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

const (
	shownValueBytes = 60
	timeLayout      = "2006-01-02T15:04:05.000000Z"
	highlight       = "\x1b[1;33m"
	plainAgain      = "\x1b[0m"
)

// changePrinter writes a change as one line.
type changePrinter struct {
	json, full, colour bool

	scratch []byte
}

func (p *changePrinter) line(c *change.Change) []byte {
	if p.json {
		p.scratch = c.AppendJSON(p.scratch[:0])
	} else {
		p.scratch = p.appendText(p.scratch[:0], c)
	}
	return append(slices.Clip(p.scratch), '\n')
}

// appendText marks a changed column as *name=old→new, with ? for a side that the
// log left out. A column that is on neither side is not shown.
func (p *changePrinter) appendText(b []byte, c *change.Change) []byte {
	b = c.Time.Time().AppendFormat(b, timeLayout)
	b = fmt.Appendf(b, " %s#%d %-6s ", oneLine(c.Source), c.GSN, c.Op)
	b = append(b, oneLine(c.Table.Name.String())...)
	if c.Table.Shard != c.Table.Name {
		b = fmt.Appendf(b, " (%s)", oneLine(c.Table.Shard.String()))
	}
	statement := oneLine(strings.Join(strings.Fields(c.Statement), " "))
	if c.Op.IsNotice() {
		return append(append(b, ' '), statement...)
	}
	for i, column := range c.Table.Columns {
		row := c.Row()
		if c.Op == change.Update && c.After.State(i) == change.Absent {
			row = &c.Before
		}
		if row.State(i) == change.Absent {
			continue
		}
		b = append(b, ' ')
		if c.Op != change.Update || c.Before.Same(&c.After, i) || row == &c.Before && slices.Contains(c.Table.Key, i) {
			b = p.appendValue(append(append(b, oneLine(column.Name)...), '='), row, i)
			continue
		}
		if p.colour {
			b = append(b, highlight...)
		}
		b = p.appendValue(append(append(append(b, '*'), oneLine(column.Name)...), '='), &c.Before, i)
		b = p.appendValue(append(b, "→"...), &c.After, i)
		if p.colour {
			b = append(b, plainAgain...)
		}
	}
	if c.KeyChange {
		b = append(b, " (key changed)"...)
	}
	if !c.Whole() {
		b = append(b, " (partial)"...)
	}
	if statement != "" && p.full {
		b = append(append(b, " -- "...), statement...)
	}
	return b
}

// appendValue quotes whatever is not a plain number, so text cannot pass for NULL.
func (p *changePrinter) appendValue(b []byte, row *change.Row, column int) []byte {
	value := row.Value(column)
	switch {
	case row.State(column) == change.Absent:
		return append(b, '?')
	case row.State(column) == change.Null:
		return append(b, "NULL"...)
	case len(value) > shownValueBytes && !p.full:
		cut := shownValueBytes
		for !utf8.RuneStart(value[cut]) {
			cut--
		}
		return append(strconv.AppendQuote(b, string(value[:cut])), "…"...)
	case len(value) > 0 && !slices.ContainsFunc(value, func(c byte) bool { return c != '-' && c != '.' && c-'0' > 9 }):
		return append(b, value...)
	default:
		return strconv.AppendQuote(b, string(value))
	}
}

// oneLine keeps text from the source from acting on a terminal.
func oneLine(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return text
	}
	quoted := strconv.Quote(text)
	return quoted[1 : len(quoted)-1]
}

// printable is oneLine for text whose line breaks are meant.
func printable(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = oneLine(line)
	}
	return strings.Join(lines, "\n")
}
