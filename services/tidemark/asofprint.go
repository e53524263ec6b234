package main

import (
	"bufio"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/store/mirror"
)

// Columns are aligned within this much of a table at a time, so that a large one streams.
const pageRows, pageBytes = 1000, 1 << 20

// rowPrinter writes rows whose values are text or nil. A bufio.Writer keeps its
// first error, so only a row's last write needs checking.
type rowPrinter interface {
	row(values []*string) error
	flush() error
}

func (c *asofCommand) print(ctx context.Context, store *mirror.Store, past mirror.Past, keys []string, out *bufio.Writer) (rows int, err error) {
	names := past.Names()
	var printer rowPrinter
	switch {
	case c.json:
		printer = newJSONRows(out, names)
	case c.csv:
		printer = csvRows{out}
		err = printer.row(pointers(names))
	default:
		printer = newTableRows(out, names)
	}
	if err != nil {
		return 0, err
	}
	var values []*string
	err = store.PastRows(ctx, past, keys, func(r *mirror.PastRow) error {
		if rows, values = rows+1, append(values[:0], r.Values...); past.Sharded {
			values = append(values, &r.Source, &r.Shard.Database, &r.Shard.Table)
		}
		return printer.row(values)
	})
	if err != nil {
		return rows, err
	}
	return rows, printer.flush()
}

func pointers(texts []string) (values []*string) {
	for i := range texts {
		values = append(values, &texts[i])
	}
	return values
}

// csvRows tells NULL from the empty text as PostgreSQL does, which encoding/csv cannot.
type csvRows struct{ out *bufio.Writer }

func (p csvRows) row(values []*string) error {
	for i, value := range values {
		if i > 0 {
			_ = p.out.WriteByte(',')
		}
		switch {
		case value == nil:
		case *value == "" || strings.ContainsAny(*value, "\",\r\n"):
			_, _ = p.out.WriteString(`"` + strings.ReplaceAll(*value, `"`, `""`) + `"`)
		default:
			_, _ = p.out.WriteString(*value)
		}
	}
	return p.out.WriteByte('\n')
}

func (csvRows) flush() error { return nil }

// jsonRows spells rows as history does.
type jsonRows struct {
	out     *bufio.Writer
	names   change.Row
	cells   change.Row
	scratch []byte
}

func newJSONRows(out *bufio.Writer, names []string) *jsonRows {
	p := &jsonRows{out: out}
	for _, name := range names {
		p.names.AddValue([]byte(name))
	}
	return p
}

func (p *jsonRows) row(values []*string) error {
	p.cells.Reset()
	line := p.scratch[:0]
	line = append(line, '{')
	for i, value := range values {
		if value == nil {
			p.cells.AddNull()
		} else {
			p.cells.Text = append(p.cells.Text, *value...)
			p.cells.EndValue()
		}
		if i > 0 {
			line = append(line, ',')
		}
		line = p.cells.AppendJSON(append(p.names.AppendJSON(line, i, nil), ':'), i, nil)
	}
	line = append(line, '}', '\n')
	p.scratch = line
	_, err := p.out.Write(p.scratch)
	return err
}

func (*jsonRows) flush() error { return nil }

type tableRows struct {
	table       *tabwriter.Writer
	rows, bytes int
}

func newTableRows(out *bufio.Writer, names []string) *tableRows {
	p := &tableRows{table: tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)}
	names = slices.Clone(names)
	for i, name := range names {
		names[i] = oneLine(name)
	}
	fmt.Fprintln(p.table, strings.Join(names, "\t"))
	return p
}

// row quotes text that could pass for NULL or for other text, or act on a terminal.
func (p *tableRows) row(values []*string) error {
	cells := make([]string, len(values))
	for i, value := range values {
		if cells[i] = "NULL"; value == nil {
			continue
		}
		if cells[i] = *value; *value == "" || *value == "NULL" || (*value)[0] == '"' || strings.TrimSpace(*value) != *value || oneLine(*value) != *value {
			cells[i] = strconv.Quote(*value)
		}
	}
	n, err := fmt.Fprintln(p.table, strings.Join(cells, "\t"))
	if p.rows, p.bytes = p.rows+1, p.bytes+n; err == nil && (p.rows >= pageRows || p.bytes >= pageBytes) {
		return p.flush()
	}
	return err
}

func (p *tableRows) flush() error {
	p.rows, p.bytes = 0, 0
	return p.table.Flush()
}
